"""One module for each rung, found by its name. Each has `evaluate(run) -> Outcome`."""
