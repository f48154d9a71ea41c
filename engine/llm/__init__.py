"""The team's own LLM, behind an OpenAI-compatible endpoint, as a source of guesses.

endpoint.py     one request, and the ways in which it fails
questions.py    the prompts, the JSON schemas of their replies, and reading those
examples.py     the labeled turns that are most like the one asked about

`engine/jobs/llm.py` adds the budget and the cache, and stores the guesses as suggestions.
"""
