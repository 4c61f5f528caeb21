"""The insights page, with statistics over all reviews."""
