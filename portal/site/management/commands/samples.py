from argparse import ArgumentParser
from typing import Any

from portal.bundles import samples
from portal.bundles.command import BundleCommand


class Command(BundleCommand):
    help = "Load the sample history that comes with Headroom, or remove it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["load", "remove"])

    def run(self, options: dict[str, Any]) -> str:
        return samples.load() if options["action"] == "load" else samples.remove()
