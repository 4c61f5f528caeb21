"""The commands that move reviews between portals as bundles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from portal.site.startup import portal_data
from runner.cli.tree import CommandError, echo


@contextmanager
def _bundle_data() -> Iterator[None]:
    """Open the portal's data, and report a bundle that is refused as the command's error."""
    with portal_data():
        from portal.bundles.files import BundleError

        try:
            yield
        except BundleError as error:
            raise CommandError(str(error), 1) from None


@click.command("export_reviews")
@click.argument("file", type=Path)
@click.argument("reviews", metavar="[REVIEW]...", type=int, nargs=-1)
@click.option("--target", metavar="NAME", default="", help="Export the reviews of this target.")
@click.option("--name", metavar="NAME", default="reviews", show_default=True, help="Its name where it is imported.")
@click.option("--model-written", is_flag=True, help="Label its checklists and conclusions as a language model's.")
def export_reviews(file: Path, reviews: Sequence[int], target: str, name: str, model_written: bool) -> None:
    """Write reviews to a bundle, with their code, their evidence, and their targets' heads and surveys.

    FILE is NAME.json.gz, or NAME.json for plain text. Each REVIEW is a number. With none, all are written.
    """
    if not file.name.endswith((".json", ".json.gz")):
        raise CommandError("Give the file first, with a name that ends in .json.gz or .json.", 1)
    with _bundle_data():
        from portal.bundles import exporting, files

        bundle = exporting.bundle_of(reviews, target=target, name=name, is_model_written=model_written)
        size = file.write_bytes(files.dump(bundle, gzipped=file.suffix == ".gz"))
    echo(f"Wrote {file} ({size:,} bytes), with reviews {', '.join(str(each.id) for each in bundle.reviews)}.")


@click.command("import_reviews")
@click.argument("file", type=Path)
@click.option("--name", metavar="NAME", default="", help="Its name here.  [default: the bundle's own]")
@click.option("--replace", is_flag=True, help="Remove what was imported under that name before.")
def import_reviews(file: Path, name: str, replace: bool) -> None:
    """Add the reviews of FILE, a bundle, as history. They are labelled, cannot be changed, and decide nothing here."""
    with _bundle_data(), file.open("rb") as stream:
        from portal.bundles import files, services

        print(services.report(*services.add(files.read(stream), name=name, replace=replace)))


@click.command("remove_import")
@click.argument("name")
def remove_import(name: str) -> None:
    """Remove the bundle that was imported as NAME, and all that came with it."""
    with _bundle_data():
        from portal.bundles import services

        origins = {origin.name: origin for origin in services.origins()}
        if name not in origins:
            raise CommandError(f"Nothing was imported under that name. Imported: {', '.join(origins) or 'none'}.", 1)
        services.remove(origins[name])
    print(f"Removed {name}.")


@click.group(no_args_is_help=False)
def samples() -> None:
    """Manage the sample history that comes with Headroom."""


@samples.command()
def load() -> None:
    """Add the sample history."""
    with _bundle_data():
        from portal.bundles import samples

        print(samples.load())


@samples.command()
def remove() -> None:
    """Remove the sample history."""
    with _bundle_data():
        from portal.bundles import samples

        print(samples.remove())


@click.group("field_rejections", no_args_is_help=False)
def field_rejections() -> None:
    """Manage the field's rejections: model-written records of what other projects tried, which come with Headroom."""


@field_rejections.command("load")
def load_field() -> None:
    """Add them, with the addresses, pins and edits that they had."""
    with portal_data():
        from portal.bundles import field

        print(field.load())


@field_rejections.command("remove")
def remove_field() -> None:
    """Remove them. A restart or an upgrade does not bring them back."""
    with portal_data():
        from portal.bundles import field

        print(field.remove())
