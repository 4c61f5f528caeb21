"""Damaged input gets a parser's own error or a result, and that result can be stored and shown.

FUZZ_TIMES=100 tries a hundred times as many, and FUZZ_SEED others.
"""

import gzip
import html
import io
import json
import os
import random
import re
import subprocess
import tomllib
import traceback
import tracemalloc
import zipfile
from contextlib import suppress
from functools import partial
from html.parser import HTMLParser

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction

from kernels import diffs, imports, submission, toml
from kernels.manifest import MANIFEST, ManifestError, parse_manifest
from kernels.model_config import ConfigError, read_config, write_config
from kernels.submission import SubmissionError
from kernels.targets import QWEN3_06B, TARGETS, TINY_MOE
from kernels.traces import TraceError, read_trace
from knowledge.highlighting import highlight
from portal.attachments import results
from portal.backups import BackupError, archive
from portal.calculators.from_model import inputs_for
from portal.pages.reviews import markdown
from portal.rejections import fingerprint
from portal.reviews import matching
from portal.reviews.code_digest import code_digest
from portal.search import queries, similar
from portal.targets.forms import fields_of
from runner import profiles
from runner.profiles.json_stream import CutShort, InvalidJson, JsonStream
from tests import import_formats, mutations, patches, traces
from tests.contracts.test_profiles import SAVED
from tests.contracts.test_result_logs import SAMPLES as RESULTS
from tests.kernels import example
from tests.portal.past_reviews import elsewhere

TIMES, SEED = (int(os.environ.get(name, 1)) for name in ("FUZZ_TIMES", "FUZZ_SEED"))
_POSTED = 0.04


@pytest.fixture
def fuzz():
    """`make` draws an input, and `read` takes it. `post` gives a page some that were taken, and a few others."""

    def fuzz(count, make, read, refusal=(), post=None):
        crashes, taken = {}, 0
        for number in range(count * TIMES):
            draw = random.Random(f"{SEED} {number}")
            given, chance = make(draw), _POSTED / 4
            try:
                with suppress(refusal):
                    read(given)
                    taken, chance = taken + 1, _POSTED * 2
                if post and draw.random() < chance:
                    with transaction.atomic():
                        assert post(given).status_code in (200, 400)
                        transaction.set_rollback(True)
            except Exception as error:
                place = [
                    each for each in traceback.extract_tb(error.__traceback__) if "-packages" not in each.filename
                ][-1]
                crashes.setdefault(f"{place.filename}:{place.lineno}", f"input {number}: {error!r:.300}")
        assert not crashes, "\n".join(f"{place} {said}" for place, said in crashes.items())
        assert taken, "Every input was refused, so nothing past the first check was tried."

    return fuzz


def encoded(text):
    return text.encode(errors="replace")


def zipped(files, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as made:
        for name, text in files.items():
            made.writestr(zipfile.ZipInfo(encoded(name).decode() or "x"), encoded(text), method)
    return buffer.getvalue()


def submitting(client):
    return lambda content: client.post("/reviews/new/", {"upload": SimpleUploadedFile("a.zip", content)}, follow=True)


def making_a_target(client, name):
    values = {key: value or "" for key, value in fields_of(TARGETS["tiny-cpu"]).items()} | {"name": "fuzzed"}
    return lambda text: client.post("/targets/new/", values | {name: encoded(text).decode()}, follow=True)


def test_manifests(fuzz, signed_in):
    kernels = [example("rms_norm/c"), example("attention_decode/triton"), imports.convert(import_formats.KERNELBENCH)]

    def make(draw):
        files = draw.choice(kernels).files
        return {**files, MANIFEST: mutations.of_text(draw, files[MANIFEST])}

    def read(files):
        manifest = parse_manifest(files[MANIFEST])
        assert parse_manifest(manifest.to_toml()) == manifest

    fuzz(400, make, read, ManifestError, lambda files: submitting(signed_in)(zipped(files)))


def test_archives(fuzz, signed_in, tmp_path):
    files, methods = example("rms_norm/c").files, [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2]

    def make(draw):
        if draw.random() < 0.5:
            return zipped(mutations.of_files(draw, files))
        return mutations.of_bytes(draw, zipped(files, draw.choice(methods)))

    def read(content):
        names = submission.from_zip(io.BytesIO(content)).files
        assert all(tmp_path in (tmp_path / name).resolve().parents for name in names)

    fuzz(300, make, read, SubmissionError, submitting(signed_in))


def test_backups(fuzz, tmp_path_factory):
    files = {"backup.json": '{"format": 1}', "headroom.sqlite3": "", "profiles/a": "b"}

    def make(draw):
        content = zipped(mutations.of_files(draw, files))
        return draw.choice([content, mutations.of_bytes(draw, content)])

    def read(content):
        around = tmp_path_factory.mktemp("around")
        (around / "home").mkdir()
        (around / "a.zip").write_bytes(content)
        try:
            archive.unpack(around / "a.zip", around / "home")
        finally:
            assert sorted(each.name for each in around.iterdir()) == ["a.zip", "home"]

    fuzz(50, make, read, BackupError)


def test_profiles(fuzz, signed_in, tmp_path):
    shapes = {"Input Dims": [[8, 4096], [4096]], "Input type": ["c10::BFloat16"] * 2, "External id": 1}
    events = [traces.mark("scheduling", 0, 5), traces.mark("ProfilerStep#1", 0, 99), traces.launch(6, 1)]
    events += [traces.event("cpu_op", "aten::rms_norm", 5, 4, **shapes), traces.event("gpu_memcpy", "Memcpy", 40, 9)]
    events += [traces.kernel("rms_norm_kernel", 10, 20, correlation=1, grid=[8, 1, 1]), traces.kernel("nvjet", 60, 9)]
    trace = traces.trace(*events, deviceProperties=[{"id": 0, "name": "NVIDIA H100 80GB HBM3"}])
    tables = [each for each in SAVED.values() if isinstance(each, str)]

    def make(draw):
        content = encoded(mutations.of_text(draw, draw.choice([trace, draw.choice(tables)])))
        return content if draw.random() < 0.9 else mutations.of_bytes(draw, gzip.compress(content, mtime=0))

    def read(content):
        (tmp_path / "profile").write_bytes(content)
        json.dumps(profiles.read(tmp_path / "profile").model_dump(mode="json"), allow_nan=False)

    def post(content):
        return signed_in.post("/profiles/new/", {"file": SimpleUploadedFile("profile", content)}, follow=True)

    fuzz(400, make, read, profiles.ProfileError, post)


def test_request_traces(fuzz, signed_in):
    seeds = [
        "seconds,prompt_tokens,output_tokens\n" + "".join(f"{each / 4},10,3\n" for each in range(9)),
        "TIMESTAMP;ContextTokens;GeneratedTokens\n2023-11-16 18:17:03.97;48;10\n2023-11-16 18:17:04.03;31;8\n",
        "".join(f'{{"timestamp": {each}, "input_length": 20, "output_length": 4}}\n' for each in (0, 500, 900)),
    ]
    post = making_a_target(signed_in, "trace")
    fuzz(300, lambda draw: mutations.of_text(draw, draw.choice(seeds)), read_trace, TraceError, post)


def read_dimensions(text):
    return inputs_for(read_config(text))


@pytest.mark.parametrize("read", [read_config, read_dimensions])
def test_configs(fuzz, signed_in, read):
    scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}
    seeds = [write_config(TINY_MOE), write_config(QWEN3_06B, is_fp8=True)]
    seeds.append(json.dumps(json.loads(seeds[0]) | {"rope_scaling": scaling, "sliding_window": 64}))

    def calculating(text):
        return signed_in.post("/calculators/model/", {"config": encoded(text).decode()}, follow=True)

    post = making_a_target(signed_in, "config") if read is read_config else calculating
    fuzz(200, lambda draw: mutations.of_text(draw, draw.choice(seeds)), read, ConfigError, post)


def test_imports(fuzz, signed_in):
    workloads = [{"uuid": "a", "axes": {"batch_size": 4}, "inputs": {}}]
    seeds = [import_formats.KERNELBENCH, import_formats.KERNELBENCH_WITH_PARAMETERS, import_formats.KERNELBENCH_CUDA]
    seeds += [
        import_formats.flashinfer(),
        import_formats.flashinfer(workloads=workloads),
        import_formats.FLASHINFER_CUDA,
    ]

    def make(draw):
        return zipped(mutations.of_files(draw, draw.choice(seeds)))

    def read(content):
        return imports.convert(submission.from_zip(io.BytesIO(content)).files)

    fuzz(200, make, read, SubmissionError, submitting(signed_in))


def test_authors_figures(fuzz):
    def read(text):
        json.dumps([each.model_dump(mode="json") for each in results.read(text)], allow_nan=False)

    seeds = [RESULTS[name] for name in sorted(RESULTS)]
    fuzz(300, lambda draw: mutations.of_text(draw, draw.choice(seeds)), read, results.ResultError)


def parsed(parse, text):
    try:
        return repr(parse(text))
    except (ValueError, RecursionError, InvalidJson, CutShort, profiles.ProfileError):
        return None


def test_toml_is_read_as_tomllib_reads_it(fuzz):
    seed = example("rms_norm/c").files[MANIFEST] + f"a = '''{'b.' * 40}'''  # {'c.' * 40}\nd = [{'1.5, ' * 40}]\n"

    def read(text):
        assert parsed(toml.parse, text) == parsed(tomllib.loads, text) or re.search(r"\w{1001}", text)

    fuzz(300, lambda draw: mutations.of_text(draw, seed), read)


def test_streamed_json_is_read_as_json_reads_it_wherever_its_chunks_end(fuzz):
    seed = json.dumps([{"a": [1.5e-3, -20, None], 'b"': "\u00e9\\"}, 12345, "text", True, [], -1e22], indent=1)

    def streamed(text, size):
        stream = JsonStream(text[at : at + size] for at in range(0, len(text), size))
        value = list(stream.items()) if stream.peek() == "[" else stream.value()
        if stream.peek():
            raise InvalidJson
        return value

    def read(text):
        assert {parsed(partial(streamed, size=size), text) for size in (1, 3, 7, 10**6)} == {parsed(json.loads, text)}

    fuzz(200, lambda draw: mutations.of_text(draw, draw.choice([seed, f"{seed} ", f"{seed}]"])), read)


SOURCES = [
    (name, text)
    for kernel in ("rms_norm/c", "rms_norm/cuda", "rms_norm/triton", "silu_mul/ptx")
    for name, text in example(kernel).files.items()
]


def damaged_source(draw):
    name, text = draw.choice(SOURCES)
    return name, text, mutations.of_text(draw, text)


def test_highlighting_keeps_every_character_and_closes_its_tags_on_each_line(fuzz):
    def read(given):
        name, _, text = given
        lines = highlight(text, name.rpartition(".")[2]).split("\n")
        bare = [re.sub(r'<span class="\w+">([^<>]*)</span>', r"\1", line) for line in lines]
        assert "\n".join(bare) == html.escape(text)

    fuzz(200, damaged_source, read)


def test_damaged_source_has_a_fingerprint(fuzz):
    fuzz(200, damaged_source, lambda given: json.dumps(fingerprint.of({given[0]: given[2]}, [given[0]]).sketch))


def test_git_applies_a_comparison(fuzz, tmp_path):
    def read(given):
        before, after = (encoded(text).decode().split("\n") for text in given[1:])
        (tmp_path / "a").write_bytes(encoded("\n".join([*before, ""])))
        if hunks := list(matching.hunks(before, after)):
            diff = encoded("\n".join(["--- a/a", "+++ b/a", *hunks, ""]))
            subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, cwd=tmp_path, check=True)
        assert (tmp_path / "a").read_bytes() == encoded("\n".join([*after, ""]))

    fuzz(100, damaged_source, read)


def test_no_line_of_a_diff_is_hidden(fuzz):
    def read(text):
        assert [line.text for each in diffs.changes(text) for line in each.lines] == text.removesuffix("\n").split("\n")
        code_digest({"a.diff": text})
        fingerprint.of({"a.diff": text}, ["a.diff"])

    seed = patches.diff_of(patches.FASTER, ("toy/new.py", "", "a = 1\n"))
    fuzz(200, lambda draw: mutations.of_text(draw, seed), read)


def test_search_questions(fuzz, signed_in, user):
    elsewhere(user, "RoPE in place", "rope", "A running sum in bf16 loses 50% on the H100.")
    seeds = ['did anyone try "running sum" in bf16 on H100', "rmsnrom 3x faster but the server is not", '"50%" "a_b"']

    def read(text):
        queries.search(text)[:3]
        similar.to_claim("rope", text)

    def post(text):
        return signed_in.get("/search/", dict.fromkeys(["q", "model", "page"], encoded(text)))

    fuzz(60, lambda draw: mutations.of_text(draw, draw.choice(seeds)), read, post=post)


class Inert(HTMLParser):
    _TAGS = "p br hr a em strong s code pre blockquote ul ol li table thead tbody tr th td"

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag in self._TAGS.split()
        assert attributes.keys() <= {"href", "rel", "title", "class", "start"}
        assert (attributes.get("href") or "#").lower().startswith(("http://", "https://", "mailto:", "#", "/"))
        assert not attributes.get("href", "").startswith(("//", "/\\"))


def test_markdown(fuzz, signed_in, revision):
    seeds = [
        '**a** _b_ `c` [d](https://example.org "e") ![f](/g) <https://example.org> [h][i]\n\n[i]: /j\n',
        "> 1. <img src=x onerror=y>\n>    - [a](javascript:b) [c](&#106;avascript:d) [e](/\\f)\n```c\nx\n```\n",
        "| a | b |\n|:-:|--:|\n| 1 | ~~2~~ |\n",
    ]

    def post(text):
        return signed_in.post(f"/reviews/{revision.review_id}/comments", {"body": encoded(text).decode()}, follow=True)

    def read(text):
        Inert().feed(markdown.render(text))

    fuzz(150, lambda draw: mutations.of_text(draw, draw.choice(seeds)), read, post=post)


@pytest.mark.parametrize("name", ["../a.py", "/etc/a.py", "a/../../b.py", "..\\a.py", "C:/a.py"])
def test_a_name_in_an_archive_cannot_leave_its_folder(name):
    with pytest.raises(SubmissionError, match="not a usable file name"):
        submission.from_zip(io.BytesIO(zipped({MANIFEST: "", name: ""})))


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_an_archive_is_never_expanded_past_the_limit(method):
    bomb = zipped({"a.py": " " * 10 * submission.MAX_BYTES}, method)
    tracemalloc.start()
    try:
        with pytest.raises(SubmissionError, match=r"at most|Deflate"):
            submission.from_zip(io.BytesIO(bomb))
        assert tracemalloc.get_traced_memory()[1] < 3 * submission.MAX_BYTES
    finally:
        tracemalloc.stop()
