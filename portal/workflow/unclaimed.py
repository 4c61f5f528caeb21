"""Keeps a patch that came without its claim, and starts its review once somebody has written one."""

from collections.abc import Mapping
from typing import Any

import tomli_w
from django.contrib.auth.models import User
from django.db import transaction

from kernels import submission
from kernels.manifest import MANIFEST
from kernels.patches import check_unclaimed
from portal.people.roles import Role
from portal.reviews.models import Review, UnclaimedPatch
from portal.reviews.permissions import may_claim
from portal.workflow.errors import Forbidden, NotAllowed, require
from portal.workflow.lifecycle import add_revision, checked_url


def keep_patch(content: submission.Submission, author: User, *, pull_request: str = "") -> UnclaimedPatch:
    """Store the files, and run nothing. The same files give the same row. Also raises ManifestError."""
    require(author, Role.SUBMITTER, "submit a patch")
    check_unclaimed(content.files)
    values = {"author": author, "digest": content.digest, "pull_request": checked_url(pull_request)}
    return UnclaimedPatch.objects.get_or_create(**values, defaults={"files": dict(content.files)})[0]


@transaction.atomic
def claim_patch(patch: UnclaimedPatch, user: User, tables: Mapping[str, Any]) -> Review:
    """Start the review with this manifest. Whoever writes it is an author too. Also raises ManifestError."""
    if not may_claim(patch, user):
        raise Forbidden("Only the patch's author or a reviewer can write its claim.")
    if UnclaimedPatch.objects.select_for_update(no_key=True).get(pk=patch.pk).review_id:
        raise NotAllowed("This patch has been given its claim already.")
    content = submission.from_texts({**patch.files, MANIFEST: tomli_w.dumps(tables)}.items())
    review = Review.objects.create(
        operator=content.manifest.operator, author=patch.author, pull_request=patch.pull_request
    )
    add_revision(review, 1, content, user)
    UnclaimedPatch.objects.filter(pk=patch.pk).update(review=review)
    return review
