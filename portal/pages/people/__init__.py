"""Pages: one's own settings, the people page, and the ways in."""
