"""Chooses rows for a student to learn from, or for people to label."""
