"""Reads, checks and splits labelled data."""
