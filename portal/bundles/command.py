"""What the commands on bundles share."""

from typing import Any

from django.core.management import BaseCommand, CommandError, call_command

from portal.bundles.files import BundleError


class BundleCommand(BaseCommand):
    """Works on HEADROOM_HOME, whether or not a portal is running on it."""

    def run(self, options: dict[str, Any]) -> str:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> str:
        call_command("migrate", verbosity=0)
        try:
            return self.run(options)
        except (BundleError, OSError) as error:
            raise CommandError(str(error)) from None
