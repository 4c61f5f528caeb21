"""Stock vLLM, in an environment of its own: where it is, how it is started, and the model that it loads."""
