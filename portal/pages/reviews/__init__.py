"""One module for each page or action."""
