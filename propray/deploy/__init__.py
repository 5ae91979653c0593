"""Exports a model to ONNX, and measures how far an export departs from the model."""
