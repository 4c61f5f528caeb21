"""The profiles that users upload, and their step breakdowns."""
