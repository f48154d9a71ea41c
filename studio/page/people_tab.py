"""The People tab."""

from turnwise.studio.page.context import Frame, Studio

TITLE = "People"


def build(studio: Studio, frame: Frame) -> None:
    pass
