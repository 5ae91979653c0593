"""Span tagging."""
