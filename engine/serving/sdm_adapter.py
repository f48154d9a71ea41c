"""The former name of the tracker's rename adapter."""

from turnwise.engine.serving.rename_adapter import _AdaptedTracker as AdaptedSdm

__all__ = ["AdaptedSdm"]
