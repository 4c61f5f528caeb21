"""Every change of a review's state. Each function takes who acts, enforces every rule, and raises NotAllowed."""

from portal.workflow.checklists import carry_over, save_checklist
from portal.workflow.decisions import Blocker, accept, blockers, reject
from portal.workflow.discussion import add_reviewer, comment, remove_reviewer, reply, resolve
from portal.workflow.errors import Forbidden, NotAllowed
from portal.workflow.lifecycle import amend_claim, file_claim, link, narrow, reopen, revise, submit, withdraw
from portal.workflow.runs import can_measure_again, cancel_runs, measure_again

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
