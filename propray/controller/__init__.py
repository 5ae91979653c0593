"""Plans runs and sweeps, and carries them out."""
