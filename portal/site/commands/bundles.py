"""The commands that move reviews between portals as bundles."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from portal.site.startup import portal_data
from runner.cli.tree import CommandError, echo

if TYPE_CHECKING:
    from portal.bundles.questions import Question

_yes = click.option("--yes", is_flag=True, help="Do not ask first. Only a terminal is ever asked.")


def _is_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _confirm(question: "Question | None", yes: bool) -> None:
    if question and not yes and _is_terminal():
        echo(" ".join(question.sentences))
        for lesson in question.lessons:
            echo(f"This lesson will go: {lesson.title}")
        if not click.confirm(question.heading):
            raise CommandError("Nothing was changed.", 1)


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
@click.option("--replace", is_flag=True, help="Replace what was imported under that name, keeping addresses and pins.")
@_yes
def import_reviews(file: Path, name: str, replace: bool, yes: bool) -> None:
    """Add the reviews of FILE, a bundle, as history. They are labelled, cannot be changed, and decide nothing here."""
    with _bundle_data(), file.open("rb") as stream:
        from portal.bundles import files, questions, services

        bundle = files.read(stream)
        if replace:
            _confirm(questions.before_replacing(bundle, name), yes)
        print(services.report(*services.add(bundle, name=name, replace=replace)))


@click.command("remove_import")
@click.argument("name")
@_yes
def remove_import(name: str, yes: bool) -> None:
    """Remove the bundle that was imported as NAME, and all that came with it."""
    with _bundle_data():
        from portal.bundles import questions, services

        origins = {origin.name: origin for origin in services.origins()}
        if name not in origins:
            raise CommandError(f"Nothing was imported under that name. Imported: {', '.join(origins) or 'none'}.", 1)
        _confirm(questions.before_removing(origins[name]), yes)
        services.remove(origins[name])
    print(f"Removed {name}.")


@click.group(no_args_is_help=False)
def samples() -> None:
    """Manage the sample history that comes with Headroom."""


@samples.command()
@_yes
def load(yes: bool) -> None:
    """Add the sample history, in place of an earlier release's."""
    with _bundle_data():
        from portal.bundles import questions, samples

        for bundle in samples.bundles():
            _confirm(questions.before_replacing(bundle), yes)
        print(samples.load())


@samples.command()
@_yes
def remove(yes: bool) -> None:
    """Remove the sample history."""
    with _bundle_data():
        from portal.bundles import questions, samples

        _confirm(questions.before_removing_samples(), yes)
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
@_yes
def remove_field(yes: bool) -> None:
    """Remove them. A restart or an upgrade does not bring them back."""
    with portal_data():
        from portal.bundles import field, questions

        _confirm(questions.before_removing_the_field(), yes)
        print(field.remove())
