"""Defines the recipe keys, and builds one validated `Recipe` from files and overrides."""
