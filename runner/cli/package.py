"""`headroom package`."""

import argparse
from pathlib import Path

from pydantic import ValidationError

from kernels.heads import Head
from runner.export.wheel import NoPackage, package_of


def main(program: str, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        f"{program} package", description="Make a head into a wheel for vLLM and transformers."
    )
    parser.add_argument("head", type=Path, metavar="FILE", help="a head, as its page offers it")
    parser.add_argument("--into", type=Path, default=Path(), metavar="DIR", help="default: the current folder")
    options = parser.parse_args(arguments)
    try:
        package = package_of(Head.model_validate_json(options.head.read_text(encoding="utf-8-sig")))
        options.into.mkdir(parents=True, exist_ok=True)
        (path := options.into / package.filename).write_bytes(package.wheel())
    except (ValidationError, UnicodeDecodeError):
        parser.error(f"{options.head} is not a head. Download one from a head's page.")
    except (NoPackage, OSError) as error:
        parser.error(str(error))
    print(path)
    return 0
