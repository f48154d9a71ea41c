"""The checkpoints folder: models that appear whole or not at all, and one file that says which are served.

checkpoints/serving.json
checkpoints/sdm-12/{manifest.json, model/}
checkpoints/vls-7/{manifest.json, q/, p/}
checkpoints/vls.resume/
"""

import json
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from turnwise.engine.serving.locks import Learner
from turnwise.engine.vls.training.resume import ResumePoints
from turnwise.storage.atomic import check_files, checksums_of, sync, sync_tree
from turnwise.storage.errors import TurnwiseError

# A VLS-GPT checkpoint takes hundreds of megabytes, and an SDM about ten.
SPARE_VLS = 2
MOST_EARLIER = 12
LATEST_KEPT = 3


@dataclass(frozen=True)
class ModelSet:
    """The checkpoints that served once `run` had ended. The empty name means none."""

    run: int
    sdm: str
    q: str
    p: str

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name in (self.sdm, self.q, self.p) if name))


def worth_keeping(earlier: Sequence[ModelSet], *, in_use: Collection[str]) -> tuple[ModelSet, ...]:
    """Of lineups in the order that they served, those to keep beside the checkpoints `in_use`.

    SDM refits after every few saves, so the latest dozen would reach back minutes. They thin out with age instead.
    """
    kept: list[ModelSet] = []
    spare: set[str] = set()
    for model_set in reversed(earlier):
        wanted = spare | {name for name in (model_set.q, model_set.p) if name and name not in in_use}
        if len(wanted) <= SPARE_VLS:
            kept.insert(0, model_set)
            spare = wanted
    while len(kept) > MOST_EARLIER and (crowded := _most_crowded(kept)):
        kept.remove(crowded)
    return tuple(kept)


def _most_crowded(model_sets: Sequence[ModelSet]) -> ModelSet | None:
    """The one whose loss leaves the smallest gap for its age. Those on either side of a promotion stay."""
    newest = max(model_set.run for model_set in model_sets)
    gaps = {
        model_set: abs(after.run - before.run) / (newest + 1 - model_set.run)
        for before, model_set, after in zip(model_sets, model_sets[1:-LATEST_KEPT], model_sets[2:], strict=False)
        if (before.q, before.p) == (model_set.q, model_set.p) == (after.q, after.p)
    }
    return min(gaps, key=gaps.__getitem__, default=None)


FORMAT = 1
NAME = re.compile(r"(sdm|vls)-([0-9]+)")
# Besides those in `Serving`. A reader may still be loading an SDM that was replaced a moment ago.
NEWEST_KEPT = {"sdm": 3, "vls": 1}


class DamagedCheckpoint(TurnwiseError):
    """A model's files are missing, altered or will not load. Training again replaces it."""


@dataclass(frozen=True)
class Serving:
    """The checkpoints in use, by name. The empty name means none."""

    sdm: str = ""
    q: str = ""  # `sdm` was fitted to this q_φ's hypotheses
    p: str = ""
    latest: str = ""  # the last VLS-GPT checkpoint that was judged, promoted or not
    refusals: int = 0  # checkpoints in a row whose q_φ did worse than what served
    run: int = 0  # that put these models in use
    pinned: bool = False  # by a roll-back: training may not replace them
    earlier: tuple[ModelSet, ...] = ()  # that can be rolled back to, in the order that they served
    unjudged: str = ""  # a newer checkpoint than `latest`, whose run has not ended or was stopped

    @property
    def model_set(self) -> ModelSet:
        return ModelSet(self.run, self.sdm, self.q, self.p)

    @property
    def model_sets(self) -> tuple[ModelSet, ...]:
        """All that are kept, the one in use last."""
        return (*self.earlier, self.model_set) if self.run and self.model_set.names else self.earlier


@dataclass(frozen=True)
class Manifest:
    """What a checkpoint was made from."""

    labeled: int  # labeled training dialogs in the project
    version: int  # the store's version and count of saves when they were read
    saves: int
    fit_seconds: float = 0.0
    warm_up: bool = False  # a first run cut short, so that there is soon some model
    preset: str = "compact"
    backbone: str = ""
    layers: int = 0
    taught: list[str] = field(default_factory=list)  # ids whose labels it or an ancestor trained on
    checksums: dict[str, int] = field(default_factory=dict)


class Checkpoints:
    def __init__(
        self, folder: Path, *, check: Callable[[], None] = lambda: None, retired: Collection[str] = ()
    ) -> None:
        """A run gives a `check`, which may raise to stop a checkpoint from being named or served.

        It also gives the names of those that a deletion `retired`, which must not be used again.
        """
        self.folder, self._check, self._retired = folder, check, retired
        self.resume_points = ResumePoints(folder / "vls.resume")  # written under VLS-GPT's lock

    def serving(self) -> Serving:
        path = self.folder / "serving.json"
        try:
            fields = _read(path)
            fields["earlier"] = tuple(ModelSet(**each) for each in fields.get("earlier", ()))
            serving = Serving(**fields)
            if not all(map(NAME.fullmatch, _needed(serving))):
                raise ValueError("it names something that is not a checkpoint")
        except (FileNotFoundError, NotADirectoryError):
            return Serving()
        except (ValueError, TypeError) as error:
            raise TurnwiseError(
                f"{path} is damaged ({error}). Delete it and train again. Your labels are not affected."
            ) from error
        return serving

    def update(self, change: Callable[[Serving], Serving], *, run: int = 0, repin: bool = False) -> Serving:
        """Change what is served in one step, against both workers, and prune what that leaves unused.

        The models that `run` replaces are kept to roll back to. Pinned ones change only if `repin` is set.
        """
        with self.locked():
            self._check()
            before = self.serving()
            serving = before if before.pinned and not repin else _succeeding(before, change(before), run)
            self._serve(serving)
        return serving

    def locked(self) -> FileLock:
        """While this lock is held, no checkpoint appears, is promoted or is pruned."""
        return FileLock(self.folder / "serving.lock")

    def paths(self) -> list[Path]:
        return [path for path in sorted(self.folder.glob("*")) if NAME.fullmatch(path.name)]

    def remove(self, names: Collection[str]) -> None:
        """Stop serving these checkpoints, and delete them with every way back to them. The caller holds the lock."""
        if not names:
            return
        try:
            serving = self.serving()
        except TurnwiseError:
            pass  # Nothing serves from a file that cannot be read, and it is never overwritten.
        else:
            self._serve(_without(serving, set(names)))
        for name in names:
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def write(
        self, learner: Learner, run: int, manifest: Manifest, save: Callable[[Path], None], *, by: Learner
    ) -> str:
        """Have `save` fill a folder, and name it only once it is all on disk. The caller holds the lock of `by`."""
        draft = self.folder / f"{by}.partial"
        self.sweep(by)
        draft.mkdir()
        try:
            save(draft)
            _write(draft / "manifest.json", asdict(replace(manifest, checksums=checksums_of(draft))))
            sync_tree(draft)
            with self.locked():
                self._check()
                # Stored guesses are filed under the name, so none may come back: run ids never do.
                taken = [*self._numbers(learner), *(run_of(name) for name in self._retired if name.startswith(learner))]
                number = max([run, *(each + 1 for each in taken)])
                return draft.rename(self.folder / f"{learner}-{number}").name
        finally:
            self.sweep(by)

    def sweep(self, by: Learner) -> None:
        """Remove what a killed writer left."""
        shutil.rmtree(self.folder / f"{by}.partial", ignore_errors=True)

    def manifest(self, name: str) -> Manifest:
        with self._reading(name):
            return Manifest(**_read(self.folder / name / "manifest.json"))

    def verify(self, name: str, part: str = "") -> Path:
        """The folder of a checkpoint, or of one part, once its files prove to be what was written."""
        checksums = self.manifest(name).checksums
        with self._reading(name):
            wanted = {file: each for file, each in dict(checksums).items() if not part or file.startswith(f"{part}/")}
            check_files(self.folder / name, wanted)
        return self.folder / name / part

    def is_sound(self, name: str, part: str = "") -> bool:
        try:
            return bool(name and self.verify(name, part))
        except DamagedCheckpoint:
            return False

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, ValueError, TypeError) as error:
            cause = f"{Path(error.filename).name} is missing" if isinstance(error, FileNotFoundError) else error
            raise DamagedCheckpoint(
                f"The checkpoint {self.folder / name} is damaged ({cause}). Train again to replace it. "
                "Your labels are not affected."
            ) from error

    def _numbers(self, learner: str) -> list[int]:
        matches = (NAME.fullmatch(path.name) for path in self.folder.iterdir())
        return sorted(int(match[2]) for match in matches if match and match[1] == learner)

    def _serve(self, serving: Serving) -> None:
        draft = self.folder / "serving.partial"
        _write(draft, asdict(serving))
        draft.replace(self.folder / "serving.json")
        sync(self.folder)
        needed = _needed(serving)
        for learner, kept in NEWEST_KEPT.items():
            for number in self._numbers(learner)[:-kept]:
                if (name := f"{learner}-{number}") not in needed:
                    shutil.rmtree(self.folder / name, ignore_errors=True)


def run_of(name: str) -> int:
    """The run that wrote a checkpoint."""
    return int(name.rpartition("-")[2])


def is_older(model_set: ModelSet, other: ModelSet) -> bool:
    """Whether it first served before the other.

    Run ids do not tell, since refits come and go during one long run. But each new SDM has a higher number than the
    last, and a lineup that brought no SDM brought a bot.
    """
    ours, theirs = ([run_of(name) if name else 0 for name in (each.sdm, each.p)] for each in (model_set, other))
    return ours < theirs


def _succeeding(before: Serving, after: Serving, run: int) -> Serving:
    earlier = before.earlier
    if run and (after.pinned or (after.sdm, after.q, after.p) != (before.sdm, before.q, before.p)):
        after, earlier = (
            replace(after, run=run),
            tuple(model_set for model_set in before.model_sets if model_set.run != run),
        )
    return replace(after, earlier=worth_keeping(earlier, in_use=(after.q, after.p, after.latest, after.unjudged)))


def _without(serving: Serving, gone: set[str]) -> Serving:
    earlier = tuple(model_set for model_set in serving.earlier if gone.isdisjoint(model_set.names))
    if not gone.isdisjoint(serving.model_set.names):
        # What is left was no run's result, so it cannot be rolled back to, and training must be free to complete it.
        sdm, q, p = ("" if name in gone else name for name in (serving.sdm, serving.q, serving.p))
        serving = replace(serving, sdm=sdm, q=q, p=p, run=0, pinned=False)
    if serving.latest in gone:
        kept = {name for model_set in (*earlier, serving.model_set) for name in (model_set.q, model_set.p) if name}
        serving = replace(serving, latest=max(kept, key=run_of, default=""), refusals=0)
    return replace(serving, earlier=earlier, unjudged="" if serving.unjudged in gone else serving.unjudged)


def _needed(serving: Serving) -> set[str]:
    model_sets = (*serving.earlier, serving.model_set)
    return {serving.latest, serving.unjudged, *(name for model_set in model_sets for name in model_set.names)} - {""}


def _read(path: Path) -> dict[str, Any]:
    fields = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(fields, dict) or "format" not in fields:
        raise ValueError(f"{path.name} has no format number")
    if fields.pop("format") > FORMAT:
        raise TurnwiseError(f"{path} was written by a newer release of Turnwise. Upgrade to use it.")
    return fields


def _write(path: Path, fields: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format": FORMAT, **fields}, indent=1), encoding="utf-8")
    sync(path)
