import copy

import pytest
import torch
from transformers import GPT2Config, GPT2Model, LlamaConfig, LlamaModel

from turnwise.engine.vls.backbone import freeze_feed_forward

SIZES = {"vocab_size": 9, "hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}


@pytest.mark.parametrize(("family", "config"), [(GPT2Model, GPT2Config), (LlamaModel, LlamaConfig)])
def test_packed_matrices_give_the_plain_outputs_and_gradients(family, config):
    torch.manual_seed(0)
    plain = family(config(intermediate_size=40, **SIZES)).half().float().eval()
    packed, inputs, aim = copy.deepcopy(plain), torch.randn(1, 7, 24, requires_grad=True), torch.randn(1, 7, 24)
    results = []
    for model in (plain, packed):
        freeze_feed_forward(model, pack=model is packed)
        model.get_input_embeddings().requires_grad_(False)
        output = model(inputs_embeds=inputs).last_hidden_state
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        results.append([output, *torch.autograd.grad((output * aim).sum(), [inputs, *trained])])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
    if "fbgemm" in torch.backends.quantized.supported_engines:
        assert any("forward" in vars(layer) for layer in packed.modules())
