"""Where state is kept."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("HEADROOM_HOME") or "~/.headroom").expanduser().resolve()
