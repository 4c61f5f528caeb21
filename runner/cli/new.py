"""`headroom new` writes the folder that a submission starts from."""

import io
import shlex
from pathlib import Path

import click

from kernels import operators, submission, target_file
from kernels.default_target import STAND_INS, targets_calling
from kernels.envelope import fold
from kernels.manifest import MANIFEST, ManifestError, parse_manifest
from kernels.outline.adapter import adapter
from kernels.outline.manifest import manifest_text
from kernels.outline.text import function_name
from kernels.outline.triton import triton_outline
from kernels.spec import Spec
from kernels.submission import SubmissionError
from kernels.targets import TARGETS, Target
from runner.cli.parameters import read_target
from runner.cli.tree import CommandError, echo, program_name
from runner.hardware import gpus
from runner.source import functions
from runner.system.errors import InfrastructureError

_OUTLINE, _ADAPTER = "kernel.py", "adapter.py"


def _operator(text: str) -> Spec:
    name = "+".join(str(fold(part)).replace("-", "_") for part in text.split("+"))
    if not operators.is_known(name):
        raise ValueError(f"{operators.why_no_fusion(name)}.")
    return operators.spec(name)


@click.command(epilog="Exit status: 0 written, 2 usage or bad input.")
@click.argument("spec", metavar="OPERATOR", type=_operator)
@click.option("--from", "source", metavar="MODULE:FUNCTION", help="Adapt this function, of a package or of a file.")
@click.option(
    "--out", "folder", metavar="DIR", type=Path, help="A new or empty folder. By default, the operator's name."
)
@click.option("--target", metavar="NAME|FILE", type=read_target, help="By default, the first that calls the operator.")
def new(spec: Spec, source: str | None, folder: Path | None, target: Target | None) -> None:
    """Start a submission for OPERATOR, or for a fusion such as add_rms_norm+quantize_fp8.

    It writes kernel.toml and the outline of a Triton kernel. With --from it writes an adapter to that function instead.
    """
    folder, target = folder or Path(function_name(spec)), target or _first_target(spec)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise SubmissionError(f"{folder} exists and is not an empty folder. Choose another with --out.")
        files, notes = _with_outline(spec, target) if source is None else _with_adapter(spec, target, source)
        if target.name not in TARGETS and target not in STAND_INS:
            files[target_file.IN_SUBMISSION] = target_file.text_of(target).encode()
        submission.from_streams((name, io.BytesIO(content)) for name, content in files.items()).write(folder)
    except (SubmissionError, ManifestError, InfrastructureError, OSError) as error:
        raise CommandError(str(error), 2) from None
    echo(f"Wrote {', '.join(files)} in {folder}, for {target.name}.")
    for note in notes:
        echo(f"  {note}")
    if target in STAND_INS:
        echo("  No built-in target calls it, so that one only lends its sizes. To time it, make one with `target new`.")
    is_found = TARGETS.get(target.name, target) == target  # A file's target may have a built-in one's name.
    echo(f"Check it with: {program_name()} verify {shlex.quote(str(folder))}" + " --target FILE" * (not is_found))


def _first_target(spec: Spec) -> Target:
    return [*targets_calling(spec, "triton"), *targets_calling(spec, "c")][0]


def _manifest(spec: Spec, target: Target, file: str, title: str, language: str, package: str = "") -> str:
    own = gpus.in_use() if target.hardware.is_gpu else None  # The checks run on any GPU that the envelope lists.
    return manifest_text(
        spec,
        target,
        title=title,
        language=language,
        entry=f"{file}:{function_name(spec)}",
        packages=[package] * bool(package),
        names_target=target != _first_target(spec),
        hardware=[own.architecture] if own else [],
    )


def _with_outline(spec: Spec, target: Target) -> tuple[dict[str, bytes], list[str]]:
    text = _manifest(spec, target, _OUTLINE, f"{spec.title} in Triton", "triton")
    code = triton_outline(parse_manifest(text, needs_claim=False), target)
    return {MANIFEST: text.encode(), _OUTLINE: code.encode()}, [f"Write the kernel's body, at the TODO in {_OUTLINE}."]


def _with_adapter(spec: Spec, target: Target, source: str) -> tuple[dict[str, bytes], list[str]]:
    found = functions.find(source)
    copied = {found.file.name: found.file.read_bytes()} if found.file else {}
    name = f"headroom_{_ADAPTER}" if _ADAPTER in copied else _ADAPTER
    title = f"{spec.title} from {found.function.module}:{found.function.path}"
    text = _manifest(spec, target, name, title, found.language, found.package)
    written = adapter(parse_manifest(text, needs_claim=False), target, found.function)
    return {MANIFEST: text.encode(), name: written.code.encode(), **copied}, written.notes
