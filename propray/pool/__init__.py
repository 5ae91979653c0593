"""Prepares as much of the pool as a run needs.

A hash of each document's id assigns it to a slice. The `scan` stage reads the corpus and keeps the documents
of the first slices, `refine` turns each slice into clean units, and `prepare` concatenates slices until there
are enough units. So only reading and hashing touch every document, and a larger sample starts with the
smaller one. The `select` stages then narrow that pool to the units that are about the task.
"""
