"""Freezing the feed-forward matrices, which are two thirds of a layer, and multiplying by them quickly.

A frozen matrix needs no gradient and no moments. It can also be laid out once for FBGEMM's kernel, which reads it in
half precision, as checkpoints hold it, and computes in fp32.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

FEED_FORWARD = frozenset({"mlp", "feed_forward", "ffn", "fc1", "fc2"})  # as Transformers' models name those layers


def freeze_feed_forward(backbone: nn.Module, *, pack: bool) -> None:
    """`pack` is for fp32 on a CPU. The matrices must not change or move afterwards."""
    for name, layer in backbone.named_modules():
        if isinstance(layer, nn.Linear | Conv1D) and FEED_FORWARD.intersection(name.split(".")):
            layer.weight.requires_grad_(False)
            if pack:
                with suppress(AttributeError, RuntimeError):  # PyTorch has the kernel on x86 only
                    layer.forward = _Packed(layer)  # type: ignore[method-assign]


class _Packed:
    def __init__(self, layer: nn.Linear | Conv1D) -> None:
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight  # [outputs, inputs]
        self._ways = [torch.ops.quantized.linear_prepack_fp16(each.contiguous()) for each in (weight, weight.T)]
        self._bias: Tensor | None = layer.bias

    def __call__(self, inputs: Tensor) -> Tensor:
        product = _Product.apply(inputs, *self._ways)
        return product if self._bias is None else product.add_(self._bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, forth: Any, back: Any) -> Tensor:
        ctx.back = back
        return torch.ops.quantized.linear_dynamic_fp16(inputs, forth)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.quantized.linear_dynamic_fp16(gradient, ctx.back), None, None
