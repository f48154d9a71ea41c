"""The Review tab."""

from turnwise.studio.page.context import Frame, Studio

TITLE = "Review"


def build(studio: Studio, frame: Frame) -> None:
    pass
