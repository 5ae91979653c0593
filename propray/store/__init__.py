"""What runs keep on disk: cached stages, their events, and the state of each run."""
