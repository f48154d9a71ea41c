"""SDM for spoken dialogs, which tracks a speech recognizer's N-best lists."""
