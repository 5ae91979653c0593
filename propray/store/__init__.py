"""The store, where runs keep their cached stages, the stages' events, and the state of each run."""
