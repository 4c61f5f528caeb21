"""Stands in for a build, run by the engine's Python as `borrow_binaries.py DISTRIBUTION FOLDER PATTERN...`.

It links into FOLDER those files of the installed wheel that match a pattern and that the source lacks.
"""

import sys
from fnmatch import fnmatchcase
from importlib.metadata import files
from pathlib import Path

if __name__ == "__main__":
    distribution, folder, *patterns = sys.argv[1:]
    for file in files(distribution) or ():
        link = Path(folder, file)
        if file.suffix != ".pyc" and any(fnmatchcase(str(file), each) for each in patterns) and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.locate())
