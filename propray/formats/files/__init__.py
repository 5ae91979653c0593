"""Finds files, and reads and writes the containers that rows come in."""
