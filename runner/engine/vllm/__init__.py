"""Finds stock vLLM in an environment of its own, builds its server's command, and writes the model that it loads."""
