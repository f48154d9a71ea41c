"""Turnwise: a labeling studio for task-oriented dialogs.

The names in `__all__` are the public API. Every submodule is internal, and may change in any release.
"""

from turnwise.storage.errors import BadInput, Busy, NotReady, TurnwiseError
from turnwise.studio.api import evaluate, export, import_files, propose, status, train

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "Busy",
    "NotReady",
    "TurnwiseError",
    "evaluate",
    "export",
    "import_files",
    "propose",
    "status",
    "train",
]
