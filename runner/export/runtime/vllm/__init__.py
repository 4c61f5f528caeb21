"""The adapter for vLLM: where it calls each operator. vLLM loads `plugin.register` in each of its processes."""
