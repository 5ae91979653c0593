"""Reads and writes labels, spans and token tags, as people and labelling tools write them."""
