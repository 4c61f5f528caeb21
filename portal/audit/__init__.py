"""The audit log: who decided what, and who was given which access."""
