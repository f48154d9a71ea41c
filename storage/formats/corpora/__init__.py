"""Readers and writers for public corpora, in the shapes that they are distributed in."""
