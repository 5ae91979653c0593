"""Changes that are made to a batch before the network sees it."""
