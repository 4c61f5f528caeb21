from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from portal.bundles import files
from portal.bundles.command import BundleCommand
from portal.bundles.exporting import bundle_of


class Command(BundleCommand):
    help = "Write reviews to a bundle, with their code, their evidence, and their targets' heads and surveys."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="NAME.json.gz, or NAME.json for plain text")
        parser.add_argument("reviews", nargs="*", type=int, metavar="REVIEW", help="their numbers (default: all)")
        parser.add_argument("--target", default="", help="the reviews of this target")
        parser.add_argument("--name", default="reviews", help="what it is called where it is imported")
        parser.add_argument(
            "--model-written", action="store_true", help="label its checklists and conclusions as a language model's"
        )

    def run(self, options: dict[str, Any]) -> str:
        path = options["file"]
        if not path.name.endswith((".json", ".json.gz")):
            raise files.BundleError("Give the file first, with a name that ends in .json.gz or .json.")
        bundle = bundle_of(
            options["reviews"],
            target=options["target"],
            name=options["name"],
            is_model_written=options["model_written"],
        )
        size = path.write_bytes(files.dump(bundle, gzipped=path.suffix == ".gz"))
        return f"Wrote {path} ({size:,} bytes), with reviews {', '.join(str(each.id) for each in bundle.reviews)}."
