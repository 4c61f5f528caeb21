"""The types of the parameters that several commands take. click reports their ValueError as a usage error."""

import shutil
from pathlib import Path

import click

from kernels.heads import Head
from kernels.manifest import MANIFEST
from kernels.target_file import target_of
from kernels.targets import TARGETS, Target
from kernels.text import decode

SEED = click.IntRange(0, 2**63 - 1)
TARGET = click.Choice(list(TARGETS), case_sensitive=False)


def submission_folder(name: str) -> Path:
    """Accept a submission's folder, or the manifest inside it."""
    folder = path.parent if (path := Path(name)).name == MANIFEST else path
    try:
        if folder.is_dir() and any(each.name.lower() == MANIFEST for each in folder.iterdir()):
            return folder
    except OSError as error:
        raise ValueError(f"{name}: {error.strerror}.") from None
    raise ValueError(f"{name} is not a folder with a {MANIFEST}.")


def read_target(name: str) -> Target:
    """Accept a built-in target's name, or a file from `headroom target new`."""
    if name.lower() in TARGETS:
        return TARGETS[name.lower()]
    try:
        return target_of(decode(Path(name).read_bytes()))
    except OSError:
        raise ValueError(f"{name!r} is no file, and not one of {', '.join(TARGETS)}.") from None
    except ValueError:
        raise ValueError(f"{name} is not a target that this release can read. Make one with target new.") from None


def read_head(name: str) -> Head:
    """Read a head that was downloaded from its page."""
    try:
        head = Head.model_validate_json(decode(Path(name).read_bytes()))
    except OSError as error:
        raise ValueError(f"{name}: {error.strerror}. Download it from the baseline's page.") from None
    except ValueError:
        raise ValueError(f"{name} is not a baseline that this release can read. Download one from its page.") from None
    return head


def interpreter(name: str) -> Path:
    """Accept a Python, or its virtual environment."""
    path = Path(shutil.which(name) or name).expanduser().absolute()
    return path / "bin" / "python" if path.is_dir() else path
