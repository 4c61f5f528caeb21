"""One folder for each engine, and the model and requests that they share."""
