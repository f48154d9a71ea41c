"""The families of pretrained models that can be a backbone, and the refusal of any other.

Packing is right only where attention alone mixes tokens, and goes through Transformers' attention interface. A
recurrent or convolutional layer would carry one dialog into the next, with no error. So a family is listed only once
it is tested against Transformers' own forward pass.
"""

from transformers import PreTrainedConfig

from turnwise.storage.errors import NotReady

# By the `model_type` in config.json.
FAMILIES = {
    "gpt2": "GPT-2",
    "gpt_neox": "GPT-NeoX",
    "llama": "Llama",
    "mistral": "Mistral",
    "qwen2": "Qwen2",
    "qwen3": "Qwen3",
    "gemma3_text": "text-only Gemma 3",
}
UNSUPPORTED_SETTINGS = (
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "use_bidirectional_attention",
    "quantization_config",
)
LAYER_TYPES = ("full_attention", "sliding_attention")


def check_family(name: str, model_type: str) -> None:
    """Raise NotReady unless the pretrained model `name` is of a supported family."""
    if model_type not in FAMILIES:
        raise refusal(name, f"its family, {model_type}, is not supported")


def check_config(name: str, config: PreTrainedConfig) -> None:
    """Raise NotReady unless VLS-GPT computes for this configuration what Transformers does."""
    check_family(name, config.model_type)
    found = [setting for setting in UNSUPPORTED_SETTINGS if getattr(config, setting, None)]
    found += sorted(set(getattr(config, "layer_types", None) or ()).difference(LAYER_TYPES))
    if not getattr(config, "is_causal", True):
        found.append("is_causal = false")
    # LongRoPE picks its frequencies by the longest sequence in the row, so one dialog would change another's states.
    rope = getattr(config, "rope_parameters", None) or {}
    if any(isinstance(each, dict) and each.get("rope_type") == "longrope" for each in (rope, *rope.values())):
        found.append("longrope")
    if found:
        raise refusal(name, f"it is configured with {' and '.join(found)}")


def refusal(name: str, reason: str) -> NotReady:
    return NotReady(
        f"VLS-GPT cannot use the pretrained model {name!r}: {reason}. Set vls.backbone to a plain causal language "
        f"model of one of these families: {', '.join(FAMILIES.values())}. Labeling and SDM work without it."
    )
