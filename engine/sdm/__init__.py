"""The structured discriminative tracker (Lee 2013) and the act tagger."""
