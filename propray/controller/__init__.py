"""The cached stages, and the methods that are written over them."""
