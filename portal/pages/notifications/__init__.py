"""Shows people their notifications, and administrators the webhooks and e-mails that the portal sends."""
