"""One model's folder in a checkpoint, for either preset. It needs nothing else, not even the pretrained weights."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedModel
from transformers.initialization import no_init_weights

from turnwise.engine.vls.backbone import ATTENTION
from turnwise.storage.errors import TurnwiseError

WEIGHTS, DESCRIPTION = "weights.safetensors", "model.json"


def write_model(
    folder: Path, module: nn.Module, config: Any, tokenizer: Any, described: Mapping[str, Any], *, exact: bool
) -> None:
    """Unless `exact`, the weights are kept in half precision."""
    folder.mkdir(parents=True, exist_ok=True)
    config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    dtype = torch.float32 if exact else torch.float16
    try:
        save_file({name: tensor.to("cpu", dtype) for name, tensor in module.state_dict().items()}, folder / WEIGHTS)
    except SafetensorError as error:
        raise OSError(f"{folder}: {error}") from error
    (folder / DESCRIPTION).write_text(json.dumps(described), encoding="utf-8")


@contextmanager
def reading(folder: Path, *, newest: float = math.inf) -> Iterator[dict[str, Any]]:
    """Yields the model's description, if its format is not past `newest`. A failure inside means a damaged folder."""
    try:
        described = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8"))
        if described["format"] > newest:
            raise TurnwiseError(f"The checkpoint {folder} was written by a newer Turnwise. Upgrade to use it.")
        yield described
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise TurnwiseError(f"The checkpoint {folder} is damaged: {str(error).splitlines()[0]}") from error


def blank_backbone(folder: Path) -> tuple[PreTrainedModel, Any]:
    """The folder's backbone, its weights yet to be read, and its tokenizer."""
    config = AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    with no_init_weights():
        backbone = AutoModel.from_config(
            config, attn_implementation=ATTENTION, dtype=torch.float32, trust_remote_code=False
        )
    return backbone, AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)


def read_weights(folder: Path, module: nn.Module) -> None:
    module.load_state_dict(load_file(folder / WEIGHTS))
