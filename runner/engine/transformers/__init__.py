"""The served model: transformers' continuous batching, over a forward pass that has a seat for every operator."""
