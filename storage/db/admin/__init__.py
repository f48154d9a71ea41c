"""What concerns a project as a whole: accounts, schema edits, bulk labels, deletion, backups, upgrades and its LLM."""
