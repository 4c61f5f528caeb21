from argparse import ArgumentParser
from typing import Any

from portal.bundles import files, services
from portal.bundles.command import BundleCommand


class Command(BundleCommand):
    help = "Remove an imported bundle, and all that came with it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="what it was imported as")

    def run(self, options: dict[str, Any]) -> str:
        origins = {origin.name: origin for origin in services.origins()}
        if options["name"] not in origins:
            raise files.BundleError(f"Nothing was imported under that name. Imported: {', '.join(origins) or 'none'}.")
        services.remove(origins[options["name"]])
        return f"Removed {options['name']}."
