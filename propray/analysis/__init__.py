"""Statistics and reports on the output of runs and sweeps. Nothing here trains a model."""
