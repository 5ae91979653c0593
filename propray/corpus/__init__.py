"""Cutting text into units and words, splitting gold and ordering the pool."""
