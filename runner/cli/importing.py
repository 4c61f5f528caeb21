"""`headroom import FILE... --out DIR`: a kernel in another project's format becomes a submission folder."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from kernels import imports
from kernels.manifest import MANIFEST
from kernels.submission import MAX_BYTES, SubmissionError
from kernels.targets import TARGETS


def main(program: str, argv: Sequence[str]) -> int:
    options = _parser(program).parse_args(argv)
    folder: Path = options.out
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise SubmissionError(f"{folder} exists and is not an empty folder. Choose another --out.")
        submission = imports.convert(_read(options.files), target=options.target, exact_sizes=options.exact_sizes)
        submission.write(folder)
    except (SubmissionError, OSError) as error:
        print(f"{program} import: error: {error}", file=sys.stderr)
        return 2
    manifest = submission.manifest
    print(f"Imported {manifest.title} ({manifest.language}, {manifest.envelope.dtypes[0]}).")
    print(f"Check the sizes and the envelope in {folder / MANIFEST}, then run:")
    print(f"  {program} verify {shlex.quote(str(folder))}")
    return 0


def _parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{program} import",
        description="Make a submission from a KernelBench problem and its ModelNew, "
        "or from a FlashInfer Trace definition, its solution and optionally its workloads.",
        epilog="Exit status: 0 imported, 2 usage or bad input.",
    )
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+", help="in any order")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    parser.add_argument(
        "--target", type=str.lower, choices=TARGETS, default=imports.DEFAULT_TARGET, help="whose hardware to run on"
    )
    parser.add_argument("--exact-sizes", action="store_true", help="promise only the sizes that the files give")
    return parser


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
            files[name] = content.decode()
        except UnicodeDecodeError:
            raise SubmissionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    return files
