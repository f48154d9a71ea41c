"""A network with what it learned besides weights, and its checkpoint: a folder of safetensors and JSON."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from turnwise.engine.text.cues import Cues, learn_cues
from turnwise.engine.text.lexicon import Counts, Lexicon, counts_from_json, counts_to_json
from turnwise.engine.vls.compact.codec import Codec
from turnwise.engine.vls.compact.network import Network
from turnwise.engine.vls.compact.response_retrieval import ResponseIndex
from turnwise.engine.vls.compact.tokens import Symbol, Token
from turnwise.engine.vls.hardware import autocast_dtype, best_device
from turnwise.engine.vls.serialization import blank_backbone, read_weights, reading, write_model
from turnwise.storage.records import ActKey, Dialog, Slot
from turnwise.storage.schema import Ontology, SlotSpec

FORMAT = 3
CUE_DIALOGS = 1_000


@dataclass(frozen=True)
class CorpusStats:
    """What was counted in the training dialogs, and how they were laid out."""

    counts: Counts = field(default_factory=dict)
    acts: tuple[ActKey, ...] = ()
    cues: Cues = field(default_factory=dict)
    customers: Counts = field(default_factory=dict)  # `counts`, with the copies of a dialog counted once
    # Whether it holds no customer's own values, as p_θ's does from format 3. The rest says what those values showed.
    masked: bool = False
    kinds: Mapping[Slot, str] = field(default_factory=dict)
    novelty: Mapping[Slot, float] = field(default_factory=dict)

    @classmethod
    def of(cls, labeled: Sequence[Dialog], lexicon: Lexicon) -> "CorpusStats":
        acts = tuple(sorted({act.key for dialog in labeled for turn in dialog.turns for act in turn.acts or ()}))
        return cls(lexicon.counts, acts, learn_cues(labeled[:CUE_DIALOGS], lexicon), lexicon.customers)

    def codec(self, tokenizer: Any, ontology: Ontology, *, positions: int) -> Codec:
        slots = dict(ontology.schema.slots)
        for slot, kind in self.kinds.items():
            spec = slots.get(slot, SlotSpec())
            slots[slot] = replace(spec, kind=spec.kind or kind)
        return Codec(
            tokenizer,
            Lexicon(replace(ontology, schema=replace(ontology.schema, slots=slots)), self.counts, self.customers),
            self.acts,
            positions=positions,
            novelty=self.novelty,
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "counts": counts_to_json(self.counts),
            "acts": self.acts,
            "cues": self.cues,
            "customers": counts_to_json(self.customers),
            "masked": self.masked,
            "kinds": list(self.kinds.items()),
            "novelty": list(self.novelty.items()),
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "CorpusStats":
        return cls(
            counts_from_json(record["counts"]),
            tuple(ActKey(*act) for act in record["acts"]),
            record["cues"],
            customers=counts_from_json(record.get("customers", record["counts"])),
            masked=record.get("masked", False),
            kinds={Slot(*slot): kind for slot, kind in record.get("kinds", ())},
            novelty={Slot(*slot): novelty for slot, novelty in record.get("novelty", ())},
        )


class Model:
    def __init__(self, network: Network, origin: str, memory: CorpusStats) -> None:
        self.network = network
        self.origin = origin  # the backbone and layer count that it started from
        self.memory = memory
        self.reply_tokens: dict[Token, None] = {}  # p_θ's output vocabulary: an ordered set
        self.phrasebook = ResponseIndex()
        self.lock = threading.RLock()  # `codec` can grow the network
        self._codec: tuple[CorpusStats, Ontology, Codec] | None = None  # with what it was made from

    def place(self, device: torch.device, precision: str) -> "Model":
        self.network.to(device)
        self.network.autocast = autocast_dtype(precision, device)
        return self

    def codec(self, ontology: Ontology) -> Codec:
        """A codec for today's ontology. Slots and acts that are new to the network start from their names."""
        if self._codec is None or self._codec[0] is not self.memory or self._codec[1] != ontology:
            positions = self.network.backbone.config.max_position_embeddings
            codec = self.memory.codec(self.network.tokenizer, ontology, positions=positions)
            self.network.adopt(codec.parts())
            self._codec = self.memory, ontology, codec
        return self._codec[2]

    def save(self, folder: Path, *, exact: bool = False) -> None:
        described = {
            "format": FORMAT,
            "origin": self.origin,
            "parts": list(self.network.parts),
            "reply_tokens": list(self.reply_tokens),
            **self.memory.to_json(),
            **self.phrasebook.to_json(),
        }
        write_model(folder, self.network, self.network.backbone.config, self.network.tokenizer, described, exact=exact)

    @classmethod
    def load(cls, folder: Path, *, precision: str = "auto") -> "Model":
        with reading(folder, newest=FORMAT) as described:
            network = Network(*blank_backbone(folder), described["parts"])
            read_weights(folder, network)
            model = cls(network, described["origin"], CorpusStats.from_json(described))
            model.reply_tokens = {t if isinstance(t, int) else Symbol(*t): None for t in described["reply_tokens"]}
            model.phrasebook = ResponseIndex.from_json(described)
        return model.place(best_device(), precision)
