"""What is done to a project as a whole: accounts, edits of the schema, bulk labels, deletion, backups and upgrades."""
