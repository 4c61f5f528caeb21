"""Loads and removes the sample history, which is the bundles that come with Headroom."""

import logging
from collections.abc import Iterator
from pathlib import Path

from django.db import transaction

from portal.bundles import files, services
from portal.bundles.format import Bundle
from portal.reviews.models import Origin

logger = logging.getLogger(__name__)

FOLDER = Path(__file__).resolve().with_name("sample_history")


def shipped() -> list[Path]:
    return sorted(FOLDER.glob("*.json.gz"))


def bundles() -> Iterator[Bundle]:
    for path in shipped():
        with path.open("rb") as stream:
            yield files.read(stream)


def load_once() -> None:
    """Load the samples, unless this portal has had them before. If that fails, the portal starts without them."""
    try:
        if not Origin.objects.filter(is_sample=True).exists():
            load()
    except files.BundleError as error:
        logger.warning("The sample history was not loaded. %s", error)


@transaction.atomic
def load() -> str:
    """Load the samples in place of an earlier release's. Returns a sentence that says what happened."""
    reports = [services.report(*services.add(bundle, replace=True, is_sample=True)) for bundle in bundles()]
    return " ".join(reports) or "This copy of Headroom comes with no sample history."


@transaction.atomic
def remove() -> str:
    loaded = list(services.origins().filter(is_sample=True))
    for origin in loaded:
        services.remove(origin)
    return "The sample history is removed." if loaded else "There is no sample history to remove."
