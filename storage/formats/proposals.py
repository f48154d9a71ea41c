"""The former home of these names."""

from turnwise.storage.formats.native import Proposed, confidences, lacks_label

__all__ = ["Proposed", "confidences", "lacks_label"]
