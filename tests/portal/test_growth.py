"""Every reader ends its hardest inputs within caps on memory and processor time that quadratic work would pass."""

import gzip
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from pydantic import ValidationError

from benchmarks.growth.capped import cost
from benchmarks.growth.readers import READERS, Reader
from kernels.envelope import Envelope
from kernels.imports.trace import Tensor, Workload
from kernels.manifest import MANIFEST, ManifestError, parse_manifest
from knowledge.highlighting import highlight
from portal.bundles.format import Bundle
from portal.pages.reviews import markdown
from portal.profiles.models import Profile
from tests import traces
from tests.kernels import example

SHAPES = [(name, shape) for name, reader in READERS.items() for shape in reader.shapes]
DOTTED_KEY = "a." * 24_999 + "a = 1\n"
TABLES = ("|" * 210 + "\n" + "-|" * 209 + "\n" + "a\n" * 313 + "\n") * 7


@pytest.mark.slow
@pytest.mark.parametrize(("name", "shape"), SHAPES)
def test_a_reader_ends_an_input_near_its_limit_within_the_caps(name, shape):
    reader = READERS[name]
    assert cost(reader, reader.shapes[shape](reader.limit * 9 // 10))


@pytest.mark.parametrize(
    ("name", "text"),
    [("highlighting", "int" + " " * 12_000), ("kernel.toml", DOTTED_KEY), ("Markdown", TABLES)],
    ids=["spaces after a type", "a dotted key", "tables of short rows"],
)
def test_a_small_input_takes_little_memory(name, text):
    assert cost(READERS[name], text).megabytes < 50


@pytest.mark.parametrize(
    "read", [lambda text: re.match("(a+)+b", text), lambda text: bytes(2**31), int], ids=["time", "memory", "a crash"]
)
def test_the_caps_stop_a_bad_reader(read, monkeypatch):
    monkeypatch.setattr("benchmarks.growth.capped.CAP_SECONDS", 1)
    assert cost(Reader(read, 100, {}), "a" * 100) is None


def test_a_manifest_past_its_limit_is_refused_and_long_source_is_coloured_only_so_far():
    with pytest.raises(ManifestError, match="at most 1 MiB"):
        parse_manifest("#" * 2**20 + "!")
    html = highlight("1\n" + " " * 2**20 + "2 <", "py")
    assert (html.count("<span"), html[-6:]) == (1, "2 &lt;")


def test_a_key_of_many_parts_is_refused_with_its_line(signed_in):
    files = {**example("rms_norm/c").files, MANIFEST: f"\n{DOTTED_KEY}"}
    with pytest.raises(ManifestError, match=r"more than 16 parts \(at line 2\)"):
        parse_manifest(files[MANIFEST])
    response = signed_in.post("/api/v1/reviews", {"files": files}, "application/json")
    assert (response.status_code, "more than 16 parts" in response.text) == (400, True)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (Tensor, {"dtype": "float32", "shape": [1] * 1000}),
        (Workload, {"axes": dict.fromkeys(map(str, range(1000)))}),
        (Envelope, {"dtypes": [1] * 1000, "layouts": ["rows"], "hardware": ["cpu"]}),
        (Bundle, {"format": "headroom-reviews", "version": 1, "name": "a", "targets": [], "reviews": [1] * 400}),
    ],
)
def test_a_collection_stops_at_its_first_wrong_entry(model, values):
    with pytest.raises(ValidationError) as raised:
        model.model_validate(values)
    assert len([each for each in raised.value.errors() if each["type"] != "too_short"]) == 1


def test_markdown_past_its_budget_is_shown_as_typed_and_an_ordinary_table_is_not():
    assert markdown.render(f"<b>{TABLES}") == f"<pre>&lt;b&gt;{TABLES}</pre>"
    ordinary = "|a|b|c|\n|-|-|-|\n" + "|1|2|3|\n" * 1200
    assert markdown.render(ordinary).count("<td>") == 3600


def test_a_long_list_in_the_api_is_refused_before_its_entries_are_checked(signed_in):
    files = {f"{number}.py": None for number in range(1001)}
    response = signed_in.post("/api/v1/reviews", {"files": files}, "application/json")
    assert (response.status_code, response.json()["problems"]) == (400, {"files": "Has more than 1,000 entries."})


@pytest.mark.parametrize(("spaces", "is_read"), [(1, True), (2**23, False)])
def test_a_small_gzip_that_unpacks_to_much_is_left_to_the_background(signed_in, spaces, is_read):
    content = gzip.compress((traces.trace(traces.kernel("a", 0, 5)) + " " * spaces).encode())
    signed_in.post("/profiles/new/", {"file": SimpleUploadedFile("trace.json.gz", content)})
    assert bool(Profile.objects.get().data) == is_read
