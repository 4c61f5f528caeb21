"""The page of imported bundles, and their downloads."""
