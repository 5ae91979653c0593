"""The neural networks, which take tensors and return tensors."""
