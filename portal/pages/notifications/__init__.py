"""Pages: one's own notifications, and for administrators, what the portal sends."""
