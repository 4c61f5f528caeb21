from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command

from portal.workflow import jobs


class Command(BaseCommand):
    help = "Print a new token for a runner on another machine. The runner's earlier token stops working."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        if name == jobs.LOCAL_RUNNER or not 0 < len(name) <= 100:
            raise CommandError(f"Choose a name of up to 100 characters, other than {jobs.LOCAL_RUNNER}.")
        call_command("migrate", verbosity=0)
        self.stdout.write(jobs.register(name)[1])
