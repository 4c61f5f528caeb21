"""Names an imported target `TARGET~ORIGIN`.

No claim can spell such a name, so no local review meets an imported head.
"""

MARK = "~"
MAX_ORIGIN = 32
ORIGIN_PATTERN = rf"[a-z0-9][a-z0-9._-]{{0,{MAX_ORIGIN - 1}}}"


def qualified(target: str, origin: str) -> str:
    return f"{target}{MARK}{origin}"


def unqualified(target: str) -> str:
    return target.partition(MARK)[0]


def is_imported(target: str) -> bool:
    return MARK in target
