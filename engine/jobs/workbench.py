"""The engine as the page sees it. Every method may be called from any thread."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from turnwise.engine.jobs.bridged_sdm import BridgedSdm
from turnwise.engine.jobs.budget import Budget
from turnwise.engine.jobs.chatting import Answer, ServedBot
from turnwise.engine.jobs.checker import Checker
from turnwise.engine.jobs.checkpoints import Checkpoints, DamagedCheckpoint
from turnwise.engine.jobs.locks import is_training, training_lock
from turnwise.engine.jobs.models import Models, Pair
from turnwise.engine.jobs.refit import refit_sdm
from turnwise.engine.jobs.rollback import require_unpinned
from turnwise.engine.jobs.snapshot import has_training_labels, require_labels
from turnwise.engine.jobs.status import BotStatus, EngineStatus, JobStatus, bot_status, engine_status
from turnwise.engine.jobs.supervisor import Supervisor
from turnwise.engine.sdm.model import Sdm
from turnwise.storage.errors import NotReady, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal

TICK_SECONDS = 0.5
FIRST_FIT_SECONDS = 6.0
# How long a proposal waits for its turn, so that a very long dialog cannot hold up everyone else.
TURN_SECONDS = 3.0


class Workbench:
    """Entering it fits a first SDM if none is served, and starts the workers. Leaving it stops them.

    With `train=False` nothing more is trained, and the fast worker only ranks the queue and decodes ahead.
    """

    def __init__(self, project: Project, *, train: bool = True) -> None:
        self._project, self._train = project, train
        self._checkpoints = Checkpoints(project.checkpoints)
        self._models = Models(self._checkpoints, project.settings.vls.precision)
        self._bot = ServedBot(project, self._models)
        self._supervisor = Supervisor(project, train=train)
        self.checker = Checker(project)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="turnwise-supervisor", daemon=True)
        self._fitting, self._proposing = threading.Lock(), threading.Lock()
        self._fit_tried_at: int | None = None
        self._untaught: Sdm | None = None
        self._problem = ""

    def __enter__(self) -> "Workbench":
        self._pair()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._supervisor.close()
        self.checker.close()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing trains inside, so the project's files may be replaced. Loaded models are then dropped."""
        with self._supervisor.paused("The project was restored from a backup."), self._fitting:
            self.checker.close()
            try:
                yield
            finally:
                self._models.clear()
                self._untaught, self._fit_tried_at = None, None

    def propose(self, dialog: Dialog) -> list[Proposal]:
        """One proposal a turn, following the labels in `dialog`, or none if there is nothing to propose from.

        It never waits for q_φ: without stored hypotheses SDM works alone, and the fast worker is asked for them.
        """
        pair, store = self._pair(), self._project.store
        if pair is None:
            return []
        guesses = store.guesses(pair.q_name, [dialog.id]).get(dialog.id) if pair.q_name else None
        if pair.q_name and guesses is None:
            self._supervisor.tell_fast("decode", dialog.id)
        # Threads that propose at once only fight over the interpreter: taking turns halves the mean wait.
        has_turn = self._proposing.acquire(timeout=TURN_SECONDS)
        try:
            return pair.propose(dialog, store.model_ontology(), guesses)
        finally:
            if has_turn:
                self._proposing.release()

    def reply(self, history: Sequence[Answer], user: str) -> Iterator[Answer]:
        """The bot's answer as it grows."""
        if not self._checkpoints.serving().p and (status := self.bot_status()).state != "ready":
            raise NotReady(status.reason)
        return self._bot.reply(history, user)

    def bot_status(self) -> BotStatus:
        return bot_status(self._project, self.status().slow)

    def retrain_now(self) -> None:
        """Refit SDM at once, and start or queue VLS-GPT. `status` tells how that goes."""
        require_labels(self._project)
        require_unpinned(self._checkpoints.serving())
        if not self._train:
            raise NotReady("This studio was started with --no-train. Restart it without, or run 'turnwise train'.")
        self._supervisor.retrain_now()

    def cancel(self) -> str:
        """Stop VLS-GPT's run, and one that is queued. Returns what to tell the user."""
        cancelled = self._supervisor.cancel()
        if is_training(self._project.checkpoints, "vls"):
            return "This run belongs to another studio or to 'turnwise train'. Stop it there."
        return "Cancelled. The models in use are unchanged." if cancelled else "VLS-GPT is not training."

    def status(self) -> EngineStatus:
        starting = self._supervisor.slow_is_starting
        status = engine_status(self._project)
        slow = JobStatus("running", "starting") if starting else status.slow
        return replace(
            status,
            slow=replace(slow, queued=self._supervisor.queued),
            problem=status.problem or self._problem,
            training=self._train,
            periodic=self._supervisor.periodic,
        )

    def _pair(self) -> Pair | None:
        """The served pair. A broken engine costs the annotator proposals, and never the means to label."""
        try:
            pair = self._served_pair() or self._first_pair()
        except (TurnwiseError, OSError) as error:
            self._problem = str(error)
            return None
        if pair:
            self._problem = ""
        return pair

    def _served_pair(self) -> Pair | None:
        serving = self._checkpoints.serving()
        with suppress(DamagedCheckpoint):
            return Pair(self._models.sdm.get(serving.sdm), serving.sdm, serving.q) if serving.sdm else None
        return None

    def _first_pair(self) -> Pair | None:
        """Fit an SDM here and now, where none is served or its files are damaged."""
        with self._fitting:
            if not has_training_labels(self._project):
                version, ontology = self._project.store.version(), self._project.store.model_ontology()
                if not ontology.schema.slots:
                    return None
                self._untaught = self._untaught or BridgedSdm(Sdm.fit([], ontology), version)
                return Pair(self._untaught, "sdm")
            version = self._project.store.version()
            if not self._served_pair() and version != self._fit_tried_at:
                self._fit_tried_at = version
                # If the fast worker is already at it, its fit is as near as one begun now.
                with training_lock(self._project.checkpoints, "sdm", wait=2 * FIRST_FIT_SECONDS):
                    pass
                if not self._served_pair():
                    refit_sdm(self._project, Budget.of(FIRST_FIT_SECONDS), warm_up=True)
            return self._served_pair()

    def _supervise(self) -> None:
        last = ""
        while True:
            try:
                self._supervisor.tick()
            except (TurnwiseError, OSError) as error:
                # A full disk or a locked database may pass, so the workers are still looked after.
                if (message := str(error)) != last:
                    logging.getLogger("turnwise").warning("Training is held up: %s", message)
                self._problem = last = message
            if self._closing.wait(TICK_SECONDS):
                return
