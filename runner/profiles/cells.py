"""Reads kernel names, counts and times from the cells of a profiler's table."""

from kernels.tables import Row, Table, is_plural
from runner.profiles import limits
from runner.profiles.limits import ProfileError

MICROSECONDS = {
    prefix + second: factor
    for prefix, factor in {"n": 1e-3, "u": 1.0, "m": 1e3, "": 1e6}.items()
    for second in ("s", "sec", "second", "seconds")
}
"""The microseconds in each unit of time that nsys and ncu print."""


def amount(row: Row, heading: str) -> float:
    """Return a cell as a number of 0 or more."""
    expected = "a number of 0 or more"
    if not 0 <= (number := row.number(heading, expected)) <= limits.MAX_MICROSECONDS:
        raise row.error(heading, expected)
    return number


def kernel_name(row: Row, heading: str) -> str:
    if not row.cells[heading]:
        raise ProfileError(f"{row.place} has no kernel name.")
    return row.cells[heading][: limits.MAX_NAME_CHARACTERS].replace("\N{NO-BREAK SPACE}", " ")


def time_column(table: Table, title: str) -> tuple[str, float]:
    """Return the key of a time column's heading, and the microseconds in its unit."""
    for unit, microseconds in MICROSECONDS.items():
        heading = title.lower().replace(" ", "") + unit
        if heading in table.titles and not (unit == "s" and is_plural(table.titles[heading])):
            return heading, microseconds
    raise ProfileError(f"The heading {title} needs a unit of time, as in “{title} (ns)”.")
