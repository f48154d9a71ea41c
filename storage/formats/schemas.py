"""The former home of `read_any_schema`."""

from turnwise.storage.formats.registry import read_any_schema

__all__ = ["read_any_schema"]
