"""Readers of raw logs: tables, chats in JSON and transcripts."""
