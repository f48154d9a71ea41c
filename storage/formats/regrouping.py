from turnwise.storage.regrouping import regrouped  # noqa: F401
