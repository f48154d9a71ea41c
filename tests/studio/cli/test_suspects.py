import json
from dataclasses import replace

from tests.projects import make_project, toy_dialogs
from tests.tiny import COLOUR
from turnwise.studio.cli import main


def test_suspects_are_printed_as_json_or_as_plain_text(tmp_path, capsys):
    def spoiled(dialog):
        turns = (replace(turn, state={**turn.state, COLOUR: "two\nlines\x1b[2J"}) for turn in dialog.turns)
        return replace(dialog, turns=tuple(turns))

    def run(*flags):
        assert main(["suspects", "--project", str(tmp_path / "project"), *flags]) == 0
        return capsys.readouterr().out

    first, *rest = toy_dialogs(20)
    make_project(tmp_path, [spoiled(first), *rest, spoiled(*toy_dialogs(1, split="test", seed=1))]).close()
    assert json.loads(run("--stored", "--json")) == {"checked": 0, "checkable": 20, "total": 0, "suspects": []}
    [entry] = json.loads(run("--json"))["suspects"]
    assert 0.5 < entry.pop("confidence") < 1
    assert entry == {
        **{"dialog": first.id, "split": "train", "turn": 1, "kind": "state", "domain": "bike", "slot": "colour"},
        **{"labeled": "two\nlines\x1b[2J", "proposed": first.turns[0].state[COLOUR]},
    }
    assert r"bike colour  two\nlines\x1b[2J" in run("--stored").splitlines()[-1]
    assert "2 suspect labels; 21 of 21" in run("--test")
    assert main(["suspects", "--minutes", "nan"]) == main(["suspects", "--limit", "-1"]) == 2
