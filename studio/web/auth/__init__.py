"""Logins, and the checks that every request passes."""
