"""Cutting text into units and words, cleaning it, and splitting gold."""
