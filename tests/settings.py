"""The portal's settings, with its state in a folder that the test run owns."""

import atexit
import os
import shutil
import tempfile
from typing import Any

os.environ["HEADROOM_HOME"] = tempfile.mkdtemp(prefix="headroom-tests-")
# Never the portal's own. To test on PostgreSQL and Redis, name servers that the tests may fill.
os.environ.pop("HEADROOM_BROKER_URL", None)
os.environ["HEADROOM_DATABASE_URL"] = os.environ.get("HEADROOM_TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, os.environ["HEADROOM_HOME"], ignore_errors=True)

from portal.site.settings import *  # noqa: E402, F403

del os.environ["HEADROOM_DATABASE_URL"]  # Portals that the tests start have homes of their own.

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

# PostgreSQL returns the rows of an unordered query in an order that changes now and then. SQLite can reverse them
# every time, so code that relies on their order fails at once.
_options: Any = DATABASES["default"]["OPTIONS"]  # noqa: F405
if "init_command" in _options:
    _options["init_command"] += "; PRAGMA reverse_unordered_selects=ON"
