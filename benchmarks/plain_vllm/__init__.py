"""Times plain vLLM servers with and without a wheel that pip has installed."""
