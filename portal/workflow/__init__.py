"""Every change to a review, a job or a head, one function each, for pages, the API and commands alike.

The functions on reviews are exported here. Each takes the user who acts, enforces every rule, and refuses by raising
NotAllowed.
"""

from portal.workflow.checklists import carry_over, save_checklist
from portal.workflow.decisions import Blocker, accept, blockers, reject
from portal.workflow.discussion import (
    add_reviewer,
    comment,
    delete_comment,
    edit_comment,
    remove_reviewer,
    reply,
    resolve,
)
from portal.workflow.errors import Conflicting, Forbidden, NotAllowed
from portal.workflow.lifecycle import amend_claim, file_claim, link, narrow, reopen, revise, submit, withdraw
from portal.workflow.runs import can_measure_again, cancel_runs, measure_again
from portal.workflow.unclaimed import claim_patch, keep_patch

__all__ = [
    "Blocker",
    "Conflicting",
    "Forbidden",
    "NotAllowed",
    "accept",
    "add_reviewer",
    "amend_claim",
    "blockers",
    "can_measure_again",
    "cancel_runs",
    "carry_over",
    "claim_patch",
    "comment",
    "delete_comment",
    "edit_comment",
    "file_claim",
    "keep_patch",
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
