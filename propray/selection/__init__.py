"""Chooses rows for people to label, and gold for them to check."""
