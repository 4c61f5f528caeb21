"""The commands that need no portal, one module each."""
