"""A database with something to show on every page."""

from django.core.files.uploadedfile import SimpleUploadedFile

from kernels import submission
from kernels.targets import TARGETS
from portal import workflow
from portal.notifications import webhooks
from portal.notifications.models import Email, Webhook
from portal.people import invitations, tokens
from portal.people.roles import Role
from portal.profiles import services as profiles
from portal.rejections import services as rejections
from portal.reviews.checklists.template import template_for
from portal.reviews.heads import current_head
from portal.workflow import jobs
from tests import evidence, traces
from tests.kernels import example
from tests.people import person
from tests.portal.reviewing import claim, report


def furnish():
    """Returns an administrator, the link of an invitation, and a rejection from elsewhere."""
    admin, other, runner = person("maintainer", Role.ADMIN), person("colleague"), jobs.register("bench")[0]

    def run(stops_at=None, hardware="cpu"):
        attempt = claim(runner, hardware)
        revision = attempt.job.revision
        about = {"submission": revision.submission_id, "target": revision.target.name, "head": attempt.job.head}
        report(attempt, evidence.ladder_records(stops_at, hardware=hardware, **about))

    webhooks.ping(Webhook.objects.create(url="https://example.org/hook"))
    kernel = example("rms_norm/c")
    entry = kernel.manifest.entry.partition(":")[0]
    review = workflow.submit(kernel, admin).review
    run("parity")
    changed = {**kernel.files, entry: "# Changed.\n" + kernel.files[entry].partition("\n")[2]}
    workflow.revise(review, submission.from_texts(changed.items()), admin)
    run()
    workflow.add_reviewer(review, admin, other)
    thread = workflow.comment(review, other, "Why **this**? See [the notes](https://example.org).", path=entry, line=1)
    workflow.reply(thread, admin, f"```c\nfloat sum = {' + '.join(['x'] * 80)};\n```")
    workflow.save_checklist(review.latest(), other, {next(iter(template_for(review.latest()).points)): "no"})

    accepted = workflow.submit(example("silu_mul/c"), other)
    run()
    workflow.save_checklist(accepted, admin, dict.fromkeys(template_for(accepted).points, "yes"))
    workflow.accept(accepted, admin, "One call in place of two.")
    survey = claim(runner, "cpu")
    jobs.record_survey(survey, evidence.survey(current_head(TARGETS["tiny-cpu"]).name))

    rejected = workflow.submit(example("rms_norm/triton"), other)
    run("microbenchmark", "h100")
    workflow.reject(rejected, admin, "Slower than the baseline.")
    workflow.submit(example("rms_norm/triton"), admin)  # Held, as a repeat.
    workflow.file_claim(admin, title="An idea", operator="rms_norm", claim=kernel.manifest.claim)
    elsewhere = {"link": "https://example.org/1", "operator": "rope", "cause": "slower", "conclusion": "No gain."}
    recorded = rejections.record_from_elsewhere(admin, title="RoPE in place", **elsewhere)

    trace = traces.trace(traces.kernel("rms_norm", 0, 10), traces.kernel("nvjet", 90, 10))
    profiles.upload(SimpleUploadedFile("trace.json", trace.encode()), admin, target="tiny-cpu")
    tokens.create(admin, "CI", days=30)
    Email.objects.create(to=other.email, subject="A notification", tries=2, result="Connection refused")
    return admin, invitations.invite(admin, Role.SUBMITTER, "newcomer@example.org"), recorded
