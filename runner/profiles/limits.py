"""The limits on the size of a profile, and the error for one that cannot be read."""

MAX_FILE_BYTES = 4 * 2**30
MAX_TEXT_CHARACTERS = 8 * 2**30
"""This limit applies after decompression."""
MAX_STRETCH_CHARACTERS = 16 * 2**20
"""This limits text with no event or row in it. It bounds memory, and makes a file of another kind fail early."""
MAX_NAMES = 20_000
MAX_NAME_CHARACTERS = 4_000
"""A longer name is cut."""
MAX_EVENTS = 20_000_000
MAX_THREADS = 2_000
MAX_NCU_LAUNCHES = 500_000
MAX_NVTX_STEPS = 100_000
MAX_MICROSECONDS = 1e17
"""This is far beyond any clock, and small enough for sums to stay finite."""


class ProfileError(Exception):
    """A profile cannot be read. The message tells the user why."""


def too_many(what: str, limit: int) -> ProfileError:
    return ProfileError(f"The profile has more than {limit:,} {what}. Record fewer steps.")


class IdTable(dict[object, int]):
    """A dictionary that gives each new key the next number, up to a limit."""

    def __init__(self, what: str, limit: int) -> None:
        self.what, self.limit = what, limit

    def __missing__(self, key: object) -> int:
        if len(self) == self.limit:
            raise too_many(self.what, self.limit)
        return self.setdefault(key, len(self))
