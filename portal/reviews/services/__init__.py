"""Every change of a review's state. Each function takes who acts, enforces every rule, and raises NotAllowed."""

from portal.reviews.errors import Forbidden, NotAllowed
from portal.reviews.services.answers import carry_over, save_checklist
from portal.reviews.services.decisions import Blocker, accept, blockers, reject
from portal.reviews.services.discussion import add_reviewer, comment, remove_reviewer, reply, resolve
from portal.reviews.services.lifecycle import amend_claim, file_claim, link, narrow, reopen, revise, submit, withdraw
from portal.reviews.services.runs import can_measure_again, cancel_runs, measure_again

__all__ = [
    "Blocker",
    "Forbidden",
    "NotAllowed",
    "accept",
    "add_reviewer",
    "amend_claim",
    "blockers",
    "can_measure_again",
    "cancel_runs",
    "carry_over",
    "comment",
    "file_claim",
    "link",
    "measure_again",
    "narrow",
    "reject",
    "remove_reviewer",
    "reopen",
    "reply",
    "resolve",
    "revise",
    "save_checklist",
    "submit",
    "withdraw",
]
