"""The audit log records who decided what, and who was given which access."""
