"""The Ray backend, which is the only code that imports Ray."""
