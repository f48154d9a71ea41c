import pytest
import torch

from turnwise.engine.vls.hardware import autocast_dtype


@pytest.mark.parametrize(
    ("cpu", "chosen"),
    [
        ({"cpu_name": "AMD EPYC", "avx512_bf16": True}, torch.bfloat16),
        ({"cpu_name": "AMD EPYC", "avx512_bf16": False}, None),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True, "amx_bf16": True}, torch.bfloat16),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True, "amx_bf16": False}, None),
        ({}, None),
    ],
)
def test_auto_takes_bf16_only_where_it_is_quicker_and_a_named_precision_is_obeyed(monkeypatch, cpu, chosen):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)
    assert [autocast_dtype(name, torch.device("cpu")) for name in ("auto", "fp32", "bf16")] == [
        chosen,
        None,
        torch.bfloat16,
    ]
