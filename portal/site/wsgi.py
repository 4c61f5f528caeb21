"""The WSGI entry, as in `gunicorn portal.site.wsgi`. Loading it migrates the database and makes the administrator."""

import logging

from django.conf import settings
from django.db import connections

from portal.site.startup import portal_data

logger = logging.getLogger(__name__)

with portal_data(migrate=False):
    from portal.people import reach
    from portal.site import first_start, processes

    if processes.start_web():
        logger.warning("Sign in as %s with the password in %s.", first_start.ADMIN, settings.HOME / "initial-password")
    first_start.keep_field_current()
    connections.close_all()  # The server may fork.

application = reach.exposed(processes.application())
