"""`headroom import` makes a submission folder of a kernel in another project's format."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import click

from kernels import imports
from kernels.imports.draft import NOTES
from kernels.manifest import MANIFEST
from kernels.submission import MAX_BYTES, SubmissionError
from kernels.targets import Target
from kernels.text import decode
from runner.cli.parameters import read_target
from runner.cli.tree import CommandError, echo, program_name

_DATA_SET_DEPTH = 4


@click.command("import", epilog="Exit status: 0 imported, 2 usage or bad input.")
@click.argument("files", metavar="FILE...", type=Path, nargs=-1, required=True)
@click.option("--out", "folder", metavar="DIR", type=Path, required=True, help="A new or empty folder.")
@click.option(
    "--target",
    metavar="NAME_OR_FILE",
    type=read_target,
    help="A built-in target, or a file from `target new`. By default, one that calls the kernel.",
)
@click.option("--own-operator", is_flag=True, help="Keep a definition's reference even if it is one of Headroom's.")
@click.option("--exact-sizes", is_flag=True, help="Promise only the sizes that the files give.")
def import_(files: Sequence[Path], folder: Path, target: Target | None, own_operator: bool, exact_sizes: bool) -> None:
    """Make a submission from another project's files, given in any order.

    They are a KernelBench problem and its ModelNew, or a FlashInfer Trace definition, its solution and optionally its
    workloads with their safetensors files.
    """
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise SubmissionError(f"{folder} exists and is not an empty folder. Choose another --out.")
        submission = imports.convert(
            _read([path for path in files if not _is_recording(path)]),
            target=target,
            exact_sizes=exact_sizes,
            own_operator=own_operator,
            may_add_target=True,
            opener=partial(_open_recording, [path.resolve(strict=True) for path in files]),
        )
        submission.write(folder)
    except (SubmissionError, OSError) as error:
        raise CommandError(str(error), 2) from None
    manifest = submission.manifest
    echo(f"Imported {manifest.title} ({manifest.language}, {manifest.envelope.dtypes[0]}).")
    if not manifest.reference:
        echo(f"It is the operator {manifest.operator}, for the target {manifest.claim.target}.")
    for note in submission.files.get(NOTES, "").splitlines():
        echo(note)
    echo(f"Check the sizes and the envelope in {folder / MANIFEST}, then run:")
    echo(f"  {program_name()} verify {shlex.quote(str(folder))}")


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def _open_recording(given: Sequence[Path], wanted: PurePosixPath) -> IO[bytes] | None:
    """Find a workload's file among those given, or else in the data set that one of those lies in."""
    places = [path for path in given if path.name == wanted.name]
    if not (wanted.is_absolute() or ".." in wanted.parts):
        places += [root / wanted for path in given for root in path.parents[:_DATA_SET_DEPTH]]
    return next((path.open("rb") for path in places if path.is_file()), None)


def _read(paths: Sequence[Path]) -> dict[str, str]:
    files: dict[str, str] = {}
    for path in paths:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise SubmissionError(f"{path} is larger than a submission's {MAX_BYTES >> 20} MiB.")
        # A problem and its answer may have one name, in different folders.
        name = path.name
        while name in files:
            name = f"{Path(name).stem}_2{path.suffix}"
        try:
            files[name] = decode(content)
        except UnicodeDecodeError:
            raise SubmissionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return files
