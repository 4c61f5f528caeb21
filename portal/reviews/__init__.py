"""Reviews with their revisions, checklists and threads, and the heads that accepted revisions make."""
