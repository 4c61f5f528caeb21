"""Keeps a record of each rejected kernel: why it failed, and when it is worth trying again."""
