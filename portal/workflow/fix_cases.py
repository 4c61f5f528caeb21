"""Checks that a revision was tested on the cases that accepted fixes have brought."""

from portal.jobs.queries import Progress
from portal.reviews.fix_cases import accepted_cases
from portal.reviews.models import Revision


def untested_case(revision: Revision, progress: Progress) -> str:
    """Return why the revision's `boundaries` rung must run again for a fix's case, or "" if it need not."""
    if not (record := progress.rungs.get("boundaries")) or not progress.head.target.has_engine:
        return ""
    if revision.manifest.case and record.head != progress.head.name:
        return f"Its case has not been shown to fail on {progress.head.name}."
    accepted = accepted_cases()
    cases = [case for operator in revision.manifest.operators for case in accepted.get(operator, ())]
    missed = [each.name for each in cases if each.digest not in record.cases]
    return f"It has not faced the case of an accepted fix, “{missed[0]}”." if missed else ""
