import pytest

from turnwise.storage.formats import Findings, read_placed
from turnwise.storage.formats.logs.layout import Layout
from turnwise.studio.remedies import COMMAND_LINE, reword, reworded


class Reading:
    """Reads some content as a file, and keeps the dialogs and notes. Advice is worded as the commands word it."""

    def __init__(self, path):
        self.path = path

    def __call__(self, content, **layout):
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        found = Findings()
        with reworded(COMMAND_LINE):
            self.dialogs = [dialog for _, dialog in read_placed(self.path, found, layout=Layout(**layout))]
        self.ids, self.notes = [dialog.id for dialog in self.dialogs], reword("\n".join(found.notes), COMMAND_LINE)
        self.survey = found.survey
        assert not any(dialog.has_labels for dialog in self.dialogs)
        return [[(turn.user, turn.system) for turn in dialog.turns] for dialog in self.dialogs]


@pytest.fixture
def read(tmp_path):
    return Reading(tmp_path / "log.dat")
