"""Going back to the models of an earlier run, which then stay in use until someone resumes training."""

from contextlib import ExitStack
from dataclasses import replace

from turnwise.engine.serving.checkpoints import Checkpoints, Lineage, ModelSet, Serving
from turnwise.engine.serving.locks import training_lock
from turnwise.engine.serving.registry import background_learners, roles
from turnwise.storage.errors import BadInput, NotReady, Remedy
from turnwise.storage.project import Project

KIND = "rollback"  # of the entries that it leaves among the runs


def verified_models(project: Project, run: int) -> ModelSet:
    """The models that served after `run`, once their files prove sound."""
    checkpoints = Checkpoints.of(project)
    model_set = _kept(checkpoints.serving(), run)
    for role in roles().values():
        if name := model_set.models.get(role.name):
            checkpoints.verify(name, role.folder)
    return model_set


def roll_back(project: Project, run: int, *, by: str) -> None:
    """Serve and pin the models of `run`. It is refused during a background run, and a refit in progress is dropped."""
    checkpoints, model_set = Checkpoints.of(project), verified_models(project, run)
    # Training will go on from these weights, and not from those that were rejected.
    lineages = {
        learner.name: Lineage(names[0])
        for learner in background_learners()
        if (names := [model_set.models[role.name] for role in learner.roles if role.name in model_set.models])
    }

    def go_back(serving: Serving) -> Serving:
        _kept(serving, run)  # A refit may have pruned it since it was checked.
        return Serving(models=model_set.models, lineages=lineages, pinned=True)

    with ExitStack() as locks:
        for learner in background_learners():
            locks.enter_context(training_lock(project.checkpoints, learner.name))
        checkpoints.update(go_back, run=run, repin=True)
        for learner in background_learners():
            checkpoints.resume_points(learner.name).clear()
    _record(project, f"{by} rolled back to the models of run {run} ({', '.join(model_set.names)}).")


def resume(project: Project, *, by: str) -> bool:
    """Let training replace the models again. Says whether it was paused."""
    checkpoints = Checkpoints.of(project)
    serving = checkpoints.serving()
    if serving.pinned:
        checkpoints.update(lambda serving: replace(serving, pinned=False), repin=True)
        _record(project, f"{by} resumed training from the models of run {serving.run}.")
    return serving.pinned


def require_unpinned(project: Project) -> None:
    """Raise `NotReady` while a roll-back has paused training."""
    if (serving := Checkpoints.of(project).serving()).pinned:
        raise NotReady(
            f"Training is paused, since the models were rolled back to run {serving.run}. {Remedy.RESUME_TRAINING}"
        )


def _kept(serving: Serving, run: int) -> ModelSet:
    kept = {model_set.run: model_set for model_set in serving.model_sets}
    if run not in kept:
        others = f"These runs' are: {', '.join(map(str, sorted(kept)))}." if kept else "Nothing has been trained yet."
        raise BadInput(f"No models are kept from run {run}. {others}")
    return kept[run]


def _record(project: Project, message: str) -> None:
    project.store.runs.finish(project.store.runs.start(KIND), "done", message=message)
