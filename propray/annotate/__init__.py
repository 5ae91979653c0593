"""Implements the `tag` command, which cuts a corpus into shards once and tags those that are missing."""
