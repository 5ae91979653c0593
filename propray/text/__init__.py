"""Cuts, filters and hashes plain text."""
