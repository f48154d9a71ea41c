"""The engine as the page sees it. Every method may be called from any thread."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from turnwise.engine.jobs.splits import require_labels
from turnwise.engine.runtime.sdm_process import Prediction, SdmProcess, ServedSdm
from turnwise.engine.runtime.status import BotStatus, EngineStatus, JobStatus, bot_status, engine_status
from turnwise.engine.runtime.supervisor import LabelCheckSupervisor, Supervisor
from turnwise.engine.serving.chat import Answer, ServedBot
from turnwise.engine.serving.checkpoints import Checkpoints
from turnwise.engine.serving.locks import is_training
from turnwise.engine.serving.model_cache import Models
from turnwise.engine.serving.rollback import require_unpinned
from turnwise.storage.errors import NotReady, TurnwiseError
from turnwise.storage.project import Project
from turnwise.storage.records import Dialog, Proposal

TICK_SECONDS = 0.5


class ModelRuntime:
    """Entering it fits a first SDM if none is served, and starts the workers. Leaving it stops them.

    With `train=False` nothing more is trained, and the fast worker only ranks the queue and decodes ahead.
    """

    def __init__(self, project: Project, *, train: bool = True) -> None:
        self._project, self._train = project, train
        self._checkpoints = Checkpoints(project.checkpoints)
        self._models = Models(self._checkpoints, project.settings.vls.precision)
        self._bot = ServedBot(project, self._models)
        self._supervisor = Supervisor(project, train=train)
        self.checker = LabelCheckSupervisor(project)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="turnwise-supervisor", daemon=True)
        self._sdm: ServedSdm | SdmProcess = ServedSdm(project)
        self._predicting = threading.Lock()
        self._problem = ""

    def __enter__(self) -> "ModelRuntime":
        self._sdm = SdmProcess(self._project)
        with suppress(TurnwiseError):
            self._predict(None)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self._supervisor.close()
        self.checker.close()
        self._sdm.reset()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing trains inside, so the project's files may be replaced. Loaded models are then dropped."""
        with self._supervisor.paused("The project was restored from a backup."), self._predicting:
            self.checker.close()
            self._sdm.reset()
            try:
                yield
            finally:
                self._models.clear()

    def propose(self, dialog: Dialog) -> list[Proposal]:
        """One proposal a turn, following the labels in `dialog`, or none if there is nothing to propose from.

        It never waits for q_φ: without stored hypotheses SDM works alone, and the fast worker is asked for them.
        """
        prediction = self._predict(dialog)
        if prediction.lacks_guesses:
            self._supervisor.tell_fast("decode", dialog.id)
        return prediction.proposals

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

    def _predict(self, dialog: Dialog | None) -> Prediction:
        with self._predicting:
            prediction = self._sdm.predict(dialog)
        self._problem = prediction.problem
        return prediction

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
