"""Labels for given spans and for whole texts."""
