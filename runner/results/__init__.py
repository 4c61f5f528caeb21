"""Evidence, verdicts and their arithmetic. Nothing here imports torch."""
