"""Adapts vLLM: this package knows where it calls each operator. vLLM loads `plugin.register` in each process."""
