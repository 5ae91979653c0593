"""Implements the `tag` command, which plans ranges of a corpus, tags those that are missing, and filters."""
