"""Locates the folder in which Headroom keeps its data."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("HEADROOM_HOME") or "~/.headroom").expanduser().resolve()
