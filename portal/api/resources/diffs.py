from collections.abc import Iterator, Mapping

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kernels import diffs
from kernels.patches import PatchManifest
from portal.api.base import Resource, Serializer
from portal.jobs.queries import progress_of
from portal.reviews.head_code import head_code
from portal.reviews.matching import MAX_LINES, hunks


class DiffQuery(Serializer):
    base = serializers.IntegerField(required=False, help_text="Another revision's number. By default, the head.")


class PatchSerializer(Serializer):
    path = serializers.CharField()
    patch = serializers.CharField(allow_null=True, help_text=f"Unified. Null beyond {MAX_LINES:,} lines in all.")


class DiffSerializer(Serializer):
    base = serializers.CharField()
    files = PatchSerializer(many=True, help_text="Those that differ.")


class Diffs(Resource):
    serializer_class = DiffSerializer
    lookup_url_kwarg = "number"

    @extend_schema(parameters=[DiffQuery])
    @action(detail=True)
    def diff(self, request: Request, review: int, number: int) -> Response:
        """Get the diff from another revision, or from the kernel that the head has for the operator."""
        revision, query = self.revision, self.query(DiffQuery)
        if "base" in query:
            base = get_object_or_404(self.review.revisions, number=query["base"])
            name, files = f"revision {base.number}", base.submission.files
        else:
            head = progress_of(revision).head
            if isinstance(manifest := revision.manifest, PatchManifest):
                name = manifest.patch.base if revision.has_own_base else head.name
                return self.respond({"base": name, "files": _of_a_diff(revision.submission.files[manifest.patch.diff])})
            name, files = head.name, head_code(head, revision.manifest).files
        return self.respond({"base": name, "files": list(_patches(files, revision.submission.files))})


def _of_a_diff(diff: str) -> list[dict[str, str]]:
    changes = (change for change in diffs.changes(diff) if change.path)
    return [{"path": each.path, "patch": "".join(f"{line.text}\n" for line in each.lines)} for each in changes]


def _patches(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[dict[str, str | None]]:
    lines_left = MAX_LINES
    for path in sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        before, after = (side[path].removesuffix("\n").split("\n") if path in side else [] for side in (old, new))
        lines_left -= max(len(before), len(after))
        yield {"path": path, "patch": _unified(path, before, after) if lines_left >= 0 else None}


def _unified(path: str, before: list[str], after: list[str]) -> str:
    changes = "".join(f"{line}\n" for line in hunks(before, after))
    return changes and f"--- a/{path}\n+++ b/{path}\n{changes}"
