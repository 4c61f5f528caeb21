"""The home folder, logs, errors and the lifetime of processes."""
