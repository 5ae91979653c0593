"""Chooses which tagged rows are written, from their stored predictions."""
