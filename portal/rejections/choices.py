"""Lists the hardware, models and dtypes to choose from, in filters and in a rejection from elsewhere."""

from collections.abc import Iterable

from knowledge import hardware, models
from portal.core.portable import ByCodePoint
from portal.rejections.models import Rejection
from portal.targets.queries import all_targets

Groups = list[tuple[str, list[tuple[str, str]]]]


def of_hardware(*, only_in_use: bool = False) -> Groups:
    """List the GPUs by architecture, and then any unknown hardware that a target or a rejection names."""
    texts = [*(each.hardware.kind for each in all_targets(with_archived=True).values()), *_recorded("hardware")]
    in_use = [name for text in texts for name in hardware.named_in(text) or [text]]
    groups = []
    for family, gpus in hardware.families().items():
        shown = [gpu for gpu in gpus if gpu in in_use or not only_in_use]
        if shown or family in in_use or not only_in_use:
            groups.append(_group(family, shown) if gpus else (family, [(family, family)]))
    unknown = {hardware.key_of(text): text for text in reversed(in_use) if not hardware.named_in(text)}
    return groups + _others(unknown.values())


def of_models(*, only_in_use: bool = False) -> Groups:
    """List the families, each with the models that a target or a rejection names."""
    texts = [*(each.model.label for each in all_targets(with_archived=True).values()), *_recorded("model")]
    in_use = sorted({models.key_of(text): models.name_of(text) for text in reversed(texts)}.values(), key=models.key_of)
    families = {name: models.family_of(name) for name in in_use}
    known = {models.key_of(family) for family in models.families()}
    members = [name for name in in_use if models.key_of(name) not in known]
    groups = [
        _group(family, [name for name in members if families[name] == family])
        for family in models.families()
        if family in families.values() or not only_in_use
    ]
    return groups + _others(name for name in members if not families[name])


def dtypes() -> list[str]:
    return [*(each.dtype for each in all_targets(with_archived=True).values()), *_recorded("dtype")]


def _recorded(field: str) -> list[str]:
    elsewhere = Rejection.objects.filter(revision=None).exclude(**{field: ""})
    return [row[field] for row in elsewhere.values(field).distinct().order_by(ByCodePoint(field))]


def _group(family: str, members: list[str]) -> tuple[str, list[tuple[str, str]]]:
    return family, [(family, f"Any {family}"), *((name, name) for name in members)]


def _others(names: Iterable[str]) -> Groups:
    options = [(name, name) for name in sorted(names, key=str.lower)]
    return [("Others", options)] if options else []
