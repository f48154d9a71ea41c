"""One run of a learner whose model is a `TrainableSource`: fit it, write it, and promote it if it helps."""

from turnwise.engine.jobs import rules
from turnwise.engine.jobs.promotion import Candidate, CandidateEvaluation, CandidateReport
from turnwise.engine.jobs.runs import Listener, TrainingArguments, background_run
from turnwise.engine.jobs.splits import Snapshot
from turnwise.engine.serving.registry import Learner
from turnwise.storage.plurals import count
from turnwise.storage.project import Project

# Of the budget, what the fit may take. Validation takes the rest.
FIT_SHARE = 0.5


def train_source(
    project: Project, learner: Learner, arguments: TrainingArguments, listener: Listener | None = None
) -> CandidateReport:
    role, seed = learner.source, arguments.seed or 0
    assert role and learner.fit, "a learner without a job of its own fits a source"
    with background_run(project, learner, listener, arguments.budget) as run:
        run.report(f"fitting {learner.title}")
        snapshot = Snapshot.take(project)
        dialogs = snapshot.for_sources()
        source = learner.fit(dialogs, snapshot.ontology, seconds=run.budget.share(FIT_SHARE).seconds, seed=seed)
        manifest = snapshot.manifest(taught=sorted(dialog.id for dialog in dialogs))
        name = run.checkpoints.write(learner.name, run.id, manifest, lambda folder: source.save(folder / role.folder))
        run.checkpoints.update(lambda serving: rules.after_writing(serving, name))
        verdict = CandidateEvaluation(project, Candidate(name, source), run, seed=seed).promote_if_better()
        run.outcome = f"Trained on {count(len(dialogs), 'labeled dialog')}. {verdict.summary()}"
    return CandidateReport(name, verdict)
