"""The Browse tab."""

from turnwise.studio.page.context import Frame, Studio

TITLE = "Browse"


def build(studio: Studio, frame: Frame) -> None:
    pass
