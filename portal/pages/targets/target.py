"""The list of targets, and one target's page with its history."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from kernels.engine_flags import write_flags
from kernels.targets import TARGETS, Target
from kernels.traffic import reused_tokens
from portal.operators import shares
from portal.pages.listing import latest_revisions
from portal.pages.targets.history import history
from portal.reviews.heads import Head, current_head, current_heads
from portal.reviews.models import Review
from portal.targets.models import MadeTarget
from portal.targets.queries import archived_names, find_target
from portal.workflow import retirement

_OPERATORS_SHOWN = 3


def find(name: str) -> Head:
    """Return the current head of the named target, or raise Http404."""
    if "\0" in name:  # PostgreSQL would refuse to look for it.
        raise Http404
    try:
        return current_head(find_target(name))
    except MadeTarget.DoesNotExist:
        raise Http404 from None


def index(request: HttpRequest) -> HttpResponse:
    archived, shows_archived = archived_names(), "archived" in request.GET
    groups: dict[str, list[Head]] = {}
    for head in sorted(current_heads(with_archived=shows_archived), key=lambda head: head.target.name in TARGETS):
        if (head.target.name in archived) == shows_archived:
            groups.setdefault(_group(head.target), []).append(head)
    context = {
        "groups": groups.items(),
        "archived": len(archived),
        "shows_archived": shows_archived,
    }
    return render(request, "targets/index.html", context)


def _group(target: Target) -> str:
    if target.name not in TARGETS:
        return "Made here"
    return f"{target.engine_label} on a GPU" if target.hardware.is_gpu else "Small models on a CPU, to try Headroom"


def target(request: HttpRequest, name: str) -> HttpResponse:
    head, revisions = find(name), latest_revisions().filter(target_name=name)
    made = None if name in TARGETS else MadeTarget.objects.select_related("author").defer("data").get(name=name)
    context = {
        "target": head.target,
        "head": head,
        "made": made,
        "may_retire": made and retirement.may_retire(made, request.user),
        "is_used": made and retirement.is_used(name),
        "flags": write_flags(head.target.engine_flags) if head.target.seats_in_vllm else "",
        "reused": reused_tokens(head.target.traffic.trace),
        "prompt_tokens": sum(each.prompt_tokens for each in head.target.traffic.trace),
        "shares": shares.on([head])[:_OPERATORS_SHOWN],
        "history": history(head),
        "open": revisions.filter(review__state=Review.State.OPEN),
        "outside": revisions.filter(review__state=Review.State.ACCEPTED, moves=None),
    }
    return render(request, "targets/target.html", context)
