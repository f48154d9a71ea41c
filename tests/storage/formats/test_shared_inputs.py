"""The files beside the corpora, each with its right result: the dialogs that an export gives, or a refusal's words."""

import json

import pytest

from tests.conftest import CORPORA
from turnwise.studio.cli import main

INPUTS = CORPORA.parent / "inputs"
EXPECTED = sorted(INPUTS.rglob("*.expected.json"))


@pytest.mark.parametrize(
    "expected",
    EXPECTED or [pytest.param(None, marks=pytest.mark.skip(f"there are no sample inputs in {INPUTS}"))],
    ids=lambda path: path and path.name.removesuffix(".expected.json"),
)
def test_a_sample_input_gives_its_right_result(expected, tmp_path, capsys):
    wanted, where = json.loads(expected.read_text("utf-8")), ["--project", str(tmp_path / "p")]
    status = main(["import", str(expected).removesuffix(".expected.json"), *where])
    errors = capsys.readouterr().err
    if isinstance(wanted, dict):
        assert status == 2 and [word for word in wanted["refused"] if word not in errors] == []
        return
    assert status == 0, errors
    assert main(["export", *where]) == 0
    dialogs = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for dialog in dialogs:
        dialog["turns"] = [
            {key: turn[key] for key in ("user", "system", "state", "acts") if key in turn} for turn in dialog["turns"]
        ]
    assert [{key: dialog.get(key) for key in each} for dialog, each in zip(dialogs, wanted, strict=True)] == wanted
