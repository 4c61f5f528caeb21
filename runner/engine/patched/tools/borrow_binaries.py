"""Stands in for a build, run by the engine's Python as `borrow_binaries.py PACKAGE FOLDER PATTERN...`.

It links into FOLDER those files of the installed wheel that match a pattern and that the source lacks.
"""

import sys
from fnmatch import fnmatchcase
from pathlib import Path

if __name__ == "__main__":
    package, folder, *patterns = sys.argv[1:]
    others = (Path(each) for each in sys.path if Path(each).resolve() != Path(folder).resolve())
    site = next((each for each in others if (each / package).is_dir()), None) or sys.exit(
        f"{package} is not installed."
    )
    for file in (site / package).rglob("*"):
        name = str(file.relative_to(site))
        link, is_wanted = (
            Path(folder, name),
            file.suffix != ".pyc" and any(fnmatchcase(name, each) for each in patterns),
        )
        if is_wanted and file.is_file() and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
