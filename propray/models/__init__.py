"""The model folder, and one module for each kind of model."""
