"""The cases that accepted fixes have brought. They belong to their operator, on every target."""

from kernels.fixes import FixCase
from portal.targets.models import Move


def accepted_cases() -> dict[str, tuple[FixCase, ...]]:
    """By operator, oldest first. Reverting a fix takes its case away, and an imported one brings none."""
    own = Move.objects.filter(revision__review__origin=None)
    moves = own.exclude(revision__moves__is_revert=True).select_related("revision__submission")
    found: dict[str, tuple[FixCase, ...]] = {}
    for move in moves.order_by("pk"):
        if (manifest := move.revision.manifest).case:
            found[manifest.operator] = (*found.get(manifest.operator, ()), manifest.case)
    return found
