"""Fits the n-gram student, its cascade, and a model from a few examples. None of it needs torch."""
