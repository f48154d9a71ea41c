"""A network with what it learned besides weights, and its checkpoint: a folder of safetensors and JSON."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from turnwise.engine.text.cues import Cues, learn_cues
from turnwise.engine.text.lexicon import Counts, Lexicon, counts_from_json, counts_to_json
from turnwise.engine.vls.codec import Codec
from turnwise.engine.vls.hardware import autocast_dtype, best_device
from turnwise.engine.vls.network import Network
from turnwise.engine.vls.phrasebook import Phrasebook
from turnwise.engine.vls.saving import blank_backbone, read_weights, reading, write_model
from turnwise.engine.vls.tokens import Symbol, Token
from turnwise.storage.records import ActKey, Dialog
from turnwise.storage.schema import Ontology

FORMAT = 2
CUE_DIALOGS = 1_000


@dataclass(frozen=True)
class Memory:
    """What was counted in the training dialogs, and how they were laid out."""

    counts: Counts = field(default_factory=dict)
    acts: tuple[ActKey, ...] = ()
    cues: Cues = field(default_factory=dict)
    # Whether p_θ scores acts by the user's words, and tags its reply with the acts still owed. Not in format 1.
    attends_to_acts: bool = True

    @classmethod
    def of(cls, labeled: Sequence[Dialog], lexicon: Lexicon) -> "Memory":
        acts = tuple(sorted({act.key for dialog in labeled for turn in dialog.turns for act in turn.acts or ()}))
        return cls(lexicon.counts, acts, learn_cues(labeled[:CUE_DIALOGS], lexicon))


class Model:
    def __init__(self, network: Network, origin: str, memory: Memory) -> None:
        self.network = network
        self.origin = origin  # the backbone and layer count that it started from
        self.memory = memory
        self.reply_tokens: dict[Token, None] = {}  # p_θ's output vocabulary: an ordered set
        self.phrasebook = Phrasebook()
        self.lock = threading.RLock()  # `codec` can grow the network
        self._codec: Codec | None = None

    def place(self, device: torch.device, precision: str) -> "Model":
        self.network.to(device)
        self.network.autocast = autocast_dtype(precision, device)
        return self

    def codec(self, ontology: Ontology) -> Codec:
        """A codec for today's ontology. Slots and acts that are new to the network start from their names."""
        known = self._codec
        if known and known.lexicon.counts is self.memory.counts and known.lexicon.ontology == ontology:
            return known
        return self.adopt(Lexicon(ontology, self.memory.counts))

    def adopt(self, lexicon: Lexicon) -> Codec:
        """Read and write by this lexicon from now on. It must rest on the counts in `memory`."""
        memory, positions = self.memory, self.network.backbone.config.max_position_embeddings
        self._codec = Codec(
            self.network.tokenizer, lexicon, memory.acts, positions=positions, attends_to_acts=memory.attends_to_acts
        )
        self.network.adopt(self._codec.parts())
        return self._codec

    def save(self, folder: Path, *, exact: bool = False) -> None:
        described = {
            "format": FORMAT if self.memory.attends_to_acts else 1,
            "origin": self.origin,
            "parts": list(self.network.parts),
            "counts": counts_to_json(self.memory.counts),
            "acts": self.memory.acts,
            "cues": self.memory.cues,
            "reply_tokens": list(self.reply_tokens),
            "answers": list(self.phrasebook),
            "answers_basis": self.phrasebook.basis,
        }
        write_model(folder, self.network, self.network.backbone.config, self.network.tokenizer, described, exact=exact)

    @classmethod
    def load(cls, folder: Path, *, precision: str = "auto") -> "Model":
        with reading(folder, newest=FORMAT) as described:
            network = Network(*blank_backbone(folder), described["parts"])
            read_weights(folder, network)
            acts = tuple(ActKey(*act) for act in described["acts"])
            memory = Memory(counts_from_json(described["counts"]), acts, described["cues"], described["format"] > 1)
            model = cls(network, described["origin"], memory)
            model.reply_tokens = {t if isinstance(t, int) else Symbol(*t): None for t in described["reply_tokens"]}
            answers = ((tuple(ActKey(*act) for act in said), text) for said, text in described.get("answers", ()))
            model.phrasebook = Phrasebook(answers, basis=described.get("answers_basis", ""))
        return model.place(best_device(), precision)
