"""Confined child processes, and the messages that they exchange with the supervisor."""
