"""The timed rungs for a kernel that is seated in vLLM."""
