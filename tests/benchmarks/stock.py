"""The plain way, for the benchmarks to stand beside: Transformers as its tutorials use it, on the paper's sequences.

The model has its default configuration, in fp32. Tokenizing is done beforehand, and is never timed.
"""

import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from tests.conftest import CORPORA
from turnwise.engine.hardware import best_device
from turnwise.engine.vls.backbone import ATTENTION
from turnwise.engine.vls.paper.decoding import PaperInference
from turnwise.engine.vls.paper.learner import PaperLearner
from turnwise.engine.vls.paper.sequences import ORDER
from turnwise.storage.formats import read_dialogs
from turnwise.storage.importing import import_files
from turnwise.storage.project import Project

MULTIWOZ = CORPORA / "multiwoz"
IGNORED = -100


def multiwoz(labeled):
    """The pool's dialogs, and the ontology of a project in which the first few are labeled."""
    pool = MULTIWOZ / "pool.json.zip"
    if not pool.exists():
        raise SystemExit(f"{pool} is missing. Set TURNWISE_CORPORA to the folder of corpora.")
    with tempfile.TemporaryDirectory() as folder:
        import_files(Path(folder), [pool], labeled=labeled, split="train", tables=MULTIWOZ / "db")
        with Project.open(Path(folder)) as project:
            return list(read_dialogs(pool)), project.store.model_ontology()


class Stock:
    def __init__(self, labeled, ontology, settings):
        # The paper preset supplies the sequences, the added tokens' first vectors and, for scoring, a fast decoder.
        self._paper = PaperLearner(labeled, ontology, settings, device=best_device())
        layers = self._paper.q.backbone.config.num_hidden_layers
        self.model = AutoModelForCausalLM.from_pretrained(
            settings.backbone, num_hidden_layers=layers, dtype=torch.float32
        ).to(best_device())
        self.model.resize_token_embeddings(len(self._paper.q.embeddings), mean_resizing=False)
        self.model.get_input_embeddings().load_state_dict({"weight": self._paper.q.embeddings})
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)

    def example(self, dialog, role):
        layout = self._paper.layout(self._paper.spans(dialog), role)
        tokens = torch.tensor([layout.tokens], device=self.model.device)
        labels, targets = torch.full_like(tokens, IGNORED), layout.latent + layout.response
        labels[:, targets] = tokens[:, targets]
        return {"input_ids": tokens, "labels": labels}

    def step(self, example):
        self.model.train()
        loss = self.model(**example).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def prompts(self, dialog, role):
        """For each turn, the labeled history up to b, and how many tokens the rest of the labeled turn has."""
        notation, tokens, prompts = self._paper.notation, [], []
        for turn in self._paper.spans(dialog):
            for kind in ORDER[role]:
                if kind == "b":
                    start = len(tokens) + 1
                opening, closing = notation.delimiters(kind)
                tokens += [opening, *turn.tokens[kind], closing]
            prompts.append((tokens[max(0, len(tokens) - notation.codec.window) : start], len(tokens) - start))
        return prompts

    def generate(self, prompt, count):
        """Exactly `count` tokens, as a model that stopped in the right place would write, in a single call."""
        self.model.eval()
        tokens = torch.tensor([prompt], device=self.model.device)
        return self.model.generate(
            tokens, attention_mask=torch.ones_like(tokens), min_new_tokens=count, max_new_tokens=count, do_sample=False
        )[0, len(prompt) :].tolist()

    def inference(self):
        """The trained weights under the paper preset's batched decoder. This ends the model's plain life."""
        self.model.set_attn_implementation(ATTENTION)
        self._paper.q.backbone = self.model.base_model.eval()
        return PaperInference(self._paper.q)
