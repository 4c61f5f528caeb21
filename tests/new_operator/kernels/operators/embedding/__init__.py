"""The lookup of each token's row in the embedding table."""
