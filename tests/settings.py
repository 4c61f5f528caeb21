"""The portal's settings, with its state in a folder that the test run owns."""

import atexit
import os
import shutil
import tempfile

os.environ["HEADROOM_HOME"] = tempfile.mkdtemp(prefix="headroom-tests-")
# Never the portal's own. To test on PostgreSQL and Redis, name servers that the tests may fill.
os.environ.pop("HEADROOM_BROKER_URL", None)
os.environ["HEADROOM_DATABASE_URL"] = os.environ.get("HEADROOM_TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, os.environ["HEADROOM_HOME"], ignore_errors=True)

from portal.site.settings import *  # noqa: E402, F403

del os.environ["HEADROOM_DATABASE_URL"]  # Portals that the tests start have homes of their own.

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
