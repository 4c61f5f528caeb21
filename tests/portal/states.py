"""A review in each state that its page has words for, with made-up evidence."""

from portal import workflow
from portal.jobs.models import Job
from portal.workflow import jobs, targets
from runner.results.evidence import Status
from runner.system.errors import Failure
from tests.evidence import ladder_records, record, served
from tests.kernels import example
from tests.portal.past_reviews import ON_A_GPU, run_with
from tests.portal.reviewing import ALL_YES, claim, report

# As earlier releases stored them: the summary is only the problem.
NO_BUILD = Failure(problem="It does not compile.", detail="In rms_norm:\nkernel.c:10:9: error: expected ';'\n 10 | #pr")
WRONG_VALUE = Failure(
    problem="The output differs from the reference: hidden norm.",
    case="hidden norm (tokens=2, hidden=64, float32, eps=1e-06)",
    where="y[1, 7]; 128 of 128 elements differ, all within [0:2, 0:64]",
    expected="0.04182129 ± 8.4e-06",
    got="2.251121",
)


class States:
    """Each method adds a review with code of its own, and leaves no job of it for the next one's runner to take."""

    def __init__(self, author, reviewer):
        self.author, self.reviewer, self.runner = author, reviewer, jobs.register("tester")[0]
        self._count = 0

    def queued(self, name="rms_norm/c"):
        self._count += 1
        return workflow.submit(example(name, ("import torch", f"import torch\n\nprint({self._count})")), self.author)

    def waiting(self):
        return self.queued(ON_A_GPU)

    def ending_with(self, last, name="rms_norm/c"):
        Job.objects.filter(state=Job.State.QUEUED).update(state=Job.State.CANCELLED)
        revision = self.queued(name)
        run_with(self.runner, revision.target.hardware.kind, last)
        Job.objects.filter(state=Job.State.QUEUED).update(state=Job.State.CANCELLED)
        revision.refresh_from_db()
        return revision

    def running(self):
        revision = self.queued()
        report(claim(self.runner, "cpu"), ladder_records(submission=revision.submission_id)[:3])
        return revision

    def not_built(self):
        return self.ending_with(record("build", Status.FAIL, summary=NO_BUILD.problem, failure=NO_BUILD))

    def wrong(self, name="rms_norm/c"):
        return self.ending_with(record("parity", Status.FAIL, summary=WRONG_VALUE.problem, failure=WRONG_VALUE), name)

    def held(self):
        return workflow.submit(self.wrong(ON_A_GPU).submission.content, self.author)

    def slow(self):
        return self.ending_with(served(0.9))

    def noisy(self):
        return self.ending_with(served(1.01, noise=0.05))

    def invalid(self):
        return self.ending_with(record("build", Status.INVALID, summary="The disk is full."))

    def eligible(self):
        return self.ending_with(served(1.2))

    def accepted(self):
        revision = self.eligible()
        workflow.save_checklist(revision, self.reviewer, ALL_YES | {"one_hypothesis": "yes"}, {})
        workflow.accept(revision, self.reviewer, "Worth having.")
        return revision

    def stale(self):
        revision = self.eligible()
        self.accepted()
        return revision

    def reverted(self):
        revision = self.accepted()
        targets.revert(revision.moves.get(), self.reviewer, "It is wrong on long prompts.")
        return revision

    def rejected(self):
        revision = self.eligible()
        workflow.reject(revision, self.reviewer, "Too much to keep up.", retry_when="It is half as long.")
        return revision

    def withdrawn(self):
        revision = self.queued()
        workflow.withdraw(revision.review, self.author, "The engine has it now.")
        return revision

    def replaced(self):
        revision = self.wrong()
        workflow.revise(revision.review, example("rms_norm/c"), self.author)
        return revision

    def draft(self):
        manifest = example("rms_norm/c").manifest
        return workflow.file_claim(self.author, title=manifest.title, operator=manifest.operator, claim=manifest.claim)
