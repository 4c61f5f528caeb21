"""Takes a kernel's source from where it lives, and finds the environment that has its compiled dependencies."""
