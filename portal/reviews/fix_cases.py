"""Collects the test cases that accepted fixes have brought. They apply to their operator on every target."""

from functools import lru_cache

from django.db.models.fields.json import KeyTextTransform

from kernels.fixes import FixCase
from kernels.manifest import MANIFEST
from kernels.patches import parse_any_manifest
from portal.reviews.models import Move

_parsed = lru_cache(maxsize=2**14)(parse_any_manifest)


def accepted_cases() -> dict[str, tuple[FixCase, ...]]:
    """Return the cases by operator, oldest first. A reverted fix and an imported one bring none."""
    moves = Move.objects.filter(revision__review__origin=None).exclude(revision__moves__is_revert=True)
    texts = moves.order_by("pk").values_list(KeyTextTransform(MANIFEST, "revision__submission__files"), flat=True)
    found: dict[str, tuple[FixCase, ...]] = {}
    for manifest in map(_parsed, texts):
        if manifest.case:
            found[manifest.operator] = (*found.get(manifest.operator, ()), manifest.case)
    return found
