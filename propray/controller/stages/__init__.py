"""The cached stages of a run, and the keys that they are stored under."""
