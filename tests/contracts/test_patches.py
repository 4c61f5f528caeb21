"""A patch's manifest and diff, before any runner has them."""

import pytest

from kernels import diffs
from kernels.manifest import ManifestError
from kernels.patches import parse_any_manifest
from kernels.submission import from_folder, from_texts
from tests.kernels import example
from tests.patches import FASTER, committed, diff_of, git, patch

BASE = "abcdef1"


def test_a_manifest_survives_being_written_again():
    manifest = patch(diff_of(FASTER), " ABCDEF1", kernels="rms_norm", replaces=["pow"]).manifest
    assert (manifest.patch.base, manifest.patch.kernels) == (BASE, ("rms_norm",))
    assert parse_any_manifest(manifest.to_toml()) == manifest


@pytest.mark.parametrize("table", ["", "[patch]"])
@pytest.mark.parametrize("number", ["9" * 5000, "0x" + "f" * 5000], ids=["decimal", "hexadecimal"])
def test_an_integer_of_thousands_of_digits_is_a_fault_of_the_manifest(number, table):
    with pytest.raises(ManifestError, match="is not valid TOML"):
        parse_any_manifest(f"title = {number}\n{table}")


def test_a_bom_and_crlf_make_no_difference():
    clean = patch(diff_of(FASTER), BASE)
    assert from_texts((name, "\ufeff" + text.replace("\n", "\r\n")) for name, text in clean.files.items()) == clean


@pytest.mark.parametrize(
    ("diff", "keys", "words"),
    [
        (diff_of(FASTER), {"base": "main"}, "patch.base: must be a commit's hash"),
        (diff_of(FASTER), {"kernels": []}, "patch.kernels: needs at least one"),
        (diff_of(FASTER), {"build": "make"}, "patch.build: is not a known key"),
        ("", {}, "which is empty"),
        ("Some words\n", {}, "changes no file"),
        (diff_of(("../out.py", "", "a\n")), {}, "not in the engine's source"),
        (diff_of(("/etc/out", "", "a\n")), {}, "not in the engine's source"),
        (diff_of((".git/hooks/post-checkout", "", "a\n")), {}, "not in the engine's source"),
        ("diff --git a/a.so b/a.so\nGIT binary patch\nliteral 0\n", {}, "binary"),
    ],
)
def test_a_faulty_patch_is_refused_with_its_cause(diff, keys, words):
    with pytest.raises(ManifestError, match=words):
        _ = patch(diff, **{"base": BASE} | keys).manifest


def test_a_diff_is_read_from_a_folder_only_for_a_patch(tmp_path):
    for name, content in (("kernel", example("rms_norm/c")), ("patch", patch(diff_of(FASTER), BASE))):
        content.write(tmp_path / name)
        (tmp_path / name / "change.diff").write_text(diff_of(FASTER))
        assert from_folder(tmp_path / name) == content


def test_a_patch_has_no_entry():
    with pytest.raises(ManifestError, match="entry: is not a key of a patch"):
        parse_any_manifest('entry = "a.py:b"\n' + patch("", BASE).files["kernel.toml"])


def test_a_mail_from_git_is_read_as_git_counts_it(tmp_path):
    (tmp_path / "a file.sql").write_text("-- a/comment\n\nkept\nlast")
    (tmp_path / "gone.py").write_text("gone\n")
    committed(tmp_path)
    (tmp_path / "a file.sql").write_text("++ b/sum\n\nkept\nend\n")
    (tmp_path / "gone.py").unlink()
    git(tmp_path, "commit", "--all", "--message", "Change\n\n- a list\n+ of things")
    mail = git(tmp_path, "format-patch", "-1", "--stdout")
    changes = diffs.changes(mail)
    counts = [[str(sum(line.kind == kind for line in each.lines)) for kind in ("added", "removed")] for each in changes]
    found = ["\t".join([*count, each.path]) for count, each in zip(counts, changes, strict=True)]
    assert found == ["0\t0\t", *git(tmp_path, "diff", "--numstat", "HEAD~").splitlines()]
    assert "\n".join(line.text for each in changes for line in each.lines) == mail
