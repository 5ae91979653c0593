"""Runs any model over records and shards."""
