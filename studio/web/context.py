"""What each tab is given to build its services from."""

from dataclasses import dataclass
from pathlib import Path

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.storage.project import Project


@dataclass(frozen=True)
class Studio:
    """A running studio's project and models."""

    project: Project
    runtime: ModelRuntime
    # Uploads and exports: the only files that the page serves, besides its own scripts.
    scratch: Path
