"""`headroom submit`, which is a client of the HTTP API. It imports neither Django nor torch."""
