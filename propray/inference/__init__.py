"""Running a model over text: the model folder, batching, precision and shards."""
