"""Recipes: their keys, and how files and overrides become one validated object."""
