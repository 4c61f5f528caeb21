"""A product in FP8, with scales that change along the sum."""
