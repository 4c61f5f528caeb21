"""One module for each rung, found by its name. Each has `run(climb) -> Outcome`."""
