"""Prepares as much of the pool as a run needs.

A hash of each document's id puts it in a slice. `scan` reads the corpus and keeps the documents of the first
slices, `refine` turns one slice into clean units, and `prepare` strings slices together until they suffice.
So only reading and hashing touch every document, and a larger sample starts with the smaller one.
"""
