"""Going back to the models of an earlier run, which then stay in use until someone resumes training."""

from dataclasses import replace

from turnwise.engine.serving.checkpoints import Checkpoints, ModelSet, Serving
from turnwise.engine.serving.locks import training_lock
from turnwise.storage.errors import BadInput, NotReady
from turnwise.storage.project import Project

KIND = "rollback"  # of the entries that it leaves among the runs


def find_lineup(project: Project, run: int) -> ModelSet:
    """The models that served after `run`, once their files prove sound."""
    checkpoints = Checkpoints(project.checkpoints)
    model_set = _kept(checkpoints.serving(), run)
    for name, part in ((model_set.sdm, "model"), (model_set.q, "q"), (model_set.p, "p")):
        if name:
            checkpoints.verify(name, part)
    return model_set


def roll_back(project: Project, run: int, *, by: str) -> str:
    """Returns what to tell the user. It is refused while VLS-GPT trains, and a refit in progress is dropped."""
    checkpoints, model_set = Checkpoints(project.checkpoints), find_lineup(project, run)

    def go_back(serving: Serving) -> Serving:
        # A refit may have pruned it since it was checked.
        _kept(serving, run)
        # Training will go on from these weights, and not from those that were rejected.
        return Serving(model_set.sdm, model_set.q, model_set.p, latest=model_set.q or model_set.p, pinned=True)

    with training_lock(project.checkpoints, "vls"):
        checkpoints.update(go_back, run=run, repin=True)
        checkpoints.resume_points.clear()
    _record(project, f"{by} rolled back to the models of run {run} ({', '.join(model_set.names)}).")
    return f"The models of run {run} are in use. Training is paused until you resume it."


def resume(project: Project, *, by: str) -> str:
    """Let training replace the models again. Returns what to tell the user."""
    checkpoints = Checkpoints(project.checkpoints)
    serving = checkpoints.serving()
    if not serving.pinned:
        return "Training is not paused by a roll-back."
    checkpoints.update(lambda serving: replace(serving, pinned=False), repin=True)
    _record(project, f"{by} resumed training from the models of run {serving.run}.")
    return f"Training goes on from the models of run {serving.run}, with the labels as they now stand."


def require_unpinned(serving: Serving) -> None:
    if serving.pinned:
        raise NotReady(
            f"Training is paused, since the models were rolled back to run {serving.run}. "
            "Press Resume training in the Train tab, or run 'turnwise rollback --resume'."
        )


def _kept(serving: Serving, run: int) -> ModelSet:
    kept = {model_set.run: model_set for model_set in serving.model_sets}
    if run not in kept:
        others = f"These runs' are: {', '.join(map(str, sorted(kept)))}." if kept else "Nothing has been trained yet."
        raise BadInput(f"No models are kept from run {run}. {others}")
    return kept[run]


def _record(project: Project, message: str) -> None:
    project.store.runs.finish(project.store.runs.start(KIND), "done", message=message)
