"""Presents reviews and heads elsewhere: as Markdown for a pull request, as a badge's status, and as a wheel."""
