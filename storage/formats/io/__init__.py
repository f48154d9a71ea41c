"""The plumbing under the formats: files, archives, JSON, CSV and Excel."""
