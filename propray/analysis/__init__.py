"""Statistics and reports. It reads the output of runs and sweeps, and never trains."""
