from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError, call_command

from portal.jobs.models import Runner
from portal.workflow import jobs


class Command(BaseCommand):
    help = "Revoke a runner's token. A job that it holds goes back in line, and its evidence stays."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        call_command("migrate", verbosity=0)
        runners = {each.name: each for each in Runner.objects.filter(is_revoked=False).order_by("name")}
        runners.pop(jobs.LOCAL_RUNNER, None)
        if name not in runners:
            raise CommandError(f"There is no such remote runner. There are: {', '.join(runners) or 'none'}.")
        jobs.revoke(runners[name])
        self.stdout.write(f"The token of {name} no longer works.")
