"""Backing a portal up, and restoring it.

A backup is a zip of a data folder whose database is SQLite, whichever one the portal uses. So the migrations that open
an earlier release's folder also open its backup, and no model needs code of its own here.
"""


class BackupError(Exception):
    """A backup cannot be made or restored. The message says what is wrong, and what to do next."""
