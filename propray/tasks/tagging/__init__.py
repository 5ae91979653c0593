"""The task that finds spans by tagging words."""
