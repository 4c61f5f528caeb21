"""Reviews as a file, for another portal to show."""
