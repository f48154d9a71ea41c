"""The models at work in a project: worker processes, their status, proposals, deletion and backups."""
