"""Checks a recipe against its data and encoders before anything trains."""
