"""Reviews of kernels that carry a library's source."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from kernels.source import ORIGIN, Origin, Package, Source
from kernels.submission import MAX_FILES, from_texts
from portal import workflow
from portal.jobs.models import Job
from portal.jobs.routing import Queue
from portal.rejections import fingerprint
from portal.reviews.models import Revision
from tests.libraries import ADAPTER, LIBRARY, MANIFEST
from tests.portal.test_submit import NEW, shown

KERNEL = "source/normlib/ops/impl/rows.py"
IMPORTED = {f"source/normlib/m{number}.py": f"def only_imported_{number}(): ...\n" for number in range(MAX_FILES - 4)}


def carrying(kernel=LIBRARY["normlib/ops/impl/rows.py"], imported=IMPORTED, environment=""):
    package = Package(name="normlib", distribution="norm-lib", version="1.2")
    origin = Origin(asked=Source(packages=("normlib",)), packages=(package,), called=(KERNEL,))
    manifest = MANIFEST.format(source=f'packages = ["normlib"]\nenvironment = "{environment}"')
    own = {"kernel.toml": manifest, "adapter.py": ADAPTER, ORIGIN: origin.model_dump_json()}
    return from_texts((own | {KERNEL: kernel} | imported).items())


def test_a_review_shows_the_real_kernel_and_links_to_what_it_only_imports(signed_in, user):
    address = workflow.submit(carrying(), user).review.get_absolute_url()
    page = signed_in.get(address).text
    assert "norm-lib 1.2" in page
    assert f"Comment on line 1 of {KERNEL}" in page
    assert "only_imported_7" not in page
    assert 'href="?file=source%2Fnormlib%2Fm7.py#file"' in page
    assert "Comment on line 1 of source/normlib/m7.py" in signed_in.get(address, {"file": "source/normlib/m7.py"}).text


def test_a_comparison_names_an_imported_file_that_changed(signed_in, user):
    review = workflow.submit(carrying(), user).review
    workflow.revise(review, carrying(imported=IMPORTED | {"source/normlib/m7.py": "changed = 1\n"}), user)
    assert "1 further file <small>changed" in signed_in.get(f"{review.get_absolute_url()}compare/").text


def test_the_most_files_go_through_the_form_unchanged(signed_in):
    loaded = signed_in.post(NEW, {"load": "", "upload": SimpleUploadedFile("a.zip", carrying().to_zip("a"))})
    assert [pane["name"].value() for pane in loaded.context["panes"]] == ["adapter.py", "kernel.toml", None]
    signed_in.post(NEW, shown(loaded) | {"rest": loaded.context["editor"].rest_as_json})
    assert Revision.objects.get().submission.content == carrying()


@pytest.mark.parametrize("rest", ["[]", "{", '{"a.py": 1}'])
def test_a_damaged_form_is_refused(signed_in, rest):
    assert signed_in.post(NEW, {"rest": rest}).status_code == 400


def test_two_kernels_of_one_library_are_not_alike_for_that():
    one, other = (fingerprint.of(each.files) for each in (carrying(), carrying("def add(a, b):\n    return a + b\n")))
    assert fingerprint.resemblance(one.sketch, other.sketch) < 0.2


def test_a_change_to_an_imported_file_makes_it_another_kernel():
    changed = carrying(imported=IMPORTED | {"source/normlib/m7.py": "changed = 1\n"})
    assert fingerprint.of(changed.files).digest != fingerprint.of(carrying().files).digest


def test_a_job_needs_the_environment_that_its_kernel_names(user):
    workflow.submit(carrying(environment="extras"), user)
    assert {"environment:extras" in Queue().needs(job) for job in Job.objects.all()} == {True}
