"""The tasks that classify existing spans and whole texts."""
