"""Scores and measurements of masks. Nothing here reads or writes a file."""
