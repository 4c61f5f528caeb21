from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from portal.bundles import files, services
from portal.bundles.command import BundleCommand


class Command(BundleCommand):
    help = "Add a bundle's reviews as history. They are labelled, cannot be changed, and decide nothing here."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="as export_reviews wrote it")
        parser.add_argument("--name", default="", help="what to call it here (default: the bundle's own name)")
        parser.add_argument("--replace", action="store_true", help="remove what was imported under that name before")

    def run(self, options: dict[str, Any]) -> str:
        with options["file"].open("rb") as stream:
            bundle = files.read(stream)
        return services.report(*services.add(bundle, name=options["name"], replace=options["replace"]))
