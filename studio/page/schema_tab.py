"""The Schema tab."""

from turnwise.studio.page.context import Frame, Studio

TITLE = "Schema"


def build(studio: Studio, frame: Frame) -> None:
    pass
