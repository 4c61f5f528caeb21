"""The page of figures over all reviews."""
