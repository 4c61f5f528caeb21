import re
from xml.etree import ElementTree

import pytest

from kernels import operators
from knowledge import catalog, maths, svg
from knowledge.markup import Document
from portal.library.checks import problems
from runner.results.ceiling import ceiling
from tests.articles import ARTICLE, CATALOG, FIGURE, PROVENANCE, replacing, team_folder

PAGE, DRAWING = "articles/our-rack.md", "figures/rack.svg"
FAULTS = {
    "our-rack.md:21: dead link gone.md": {PAGE: ARTICLE + "\n[a](gone.md)"},
    "dead link ceiling.md#gone": {PAGE: ARTICLE + "[a](ceiling.md#gone)"},
    "dead link #gone": {PAGE: ARTICLE + "[a][b]\n\n[b]: #gone"},
    "dead link https:/example.org": {PAGE: ARTICLE + "[a](https:/example.org)"},
    "cannot typeset \\nonsense": {PAGE: ARTICLE + "$\\nonsense$"},
    "cannot typeset x^": {PAGE: ARTICLE + "$x^$"},
    "missing figure ../figures/rack.svg": {DRAWING: None},
    "missing figure https://example.org/a.png": {PAGE: ARTICLE + "![a](https://example.org/a.png)"},
    "rack.svg: not SVG": {DRAWING: "<svg"},
    "rack.svg: expected an <svg> with a viewBox": {DRAWING: "<svg/>"},
    "<script> is not allowed": {DRAWING: FIGURE.replace("<text>", "<script/><text>")},
    "stray.md: orphan file": {"articles/stray.md": "# Stray"},
    "stray.svg: orphan file": {"figures/stray.svg": FIGURE},
    "unknown operator 'rmsnorm'": {"catalog.yaml": CATALOG + "  operators: [rmsnorm]"},
    "unknown hardware 'volta'": {"catalog.yaml": CATALOG.replace("hopper", "volta")},
    "unknown model 'bert'": {"catalog.yaml": CATALOG + "  models: [bert]"},
    "our-rack.kind: Input should be 'guide'": {"catalog.yaml": CATALOG.replace("kind: hardware", "kind: essay")},
    "our-rack.title: Field required": {"catalog.yaml": "our-rack: {summary: a, when: b}"},
    "our-rack: expected title": {"catalog.yaml": "our-rack:"},
    "../up: a name has": {"catalog.yaml": CATALOG + "../up: {}"},
    "catalog.yaml: not YAML": {"catalog.yaml": "a: [b"},
    "catalog.yaml: expected an entry": {"catalog.yaml": "- our-rack"},
    "vocabulary.yaml: spellings.PDL: Input should be a valid list": {"vocabulary.yaml": "spellings: {PDL: early}"},
    "vocabulary.yaml: models.Ours: Input should be a valid regular": {"vocabulary.yaml": "models: {Ours: (}"},
    "catalog.yaml: No such file": {"catalog.yaml": None},
    "our-rack.md: No such file": {PAGE: None},
    "our-rack.md: not UTF-8": {PAGE: b"\xff"},
    "provenance.yaml: our-rack: no sources": {"provenance.yaml": ""},
    "provenance.yaml: gone: not in catalog.yaml": {"provenance.yaml": PROVENANCE + "gone: []"},
    "malformed URL 'example.org/manual'": {"provenance.yaml": PROVENANCE.replace("https://", "")},
    "malformed URL 'javascript:": {"provenance.yaml": PROVENANCE.replace("https:", "javascript:")},
}


def test_the_shipped_catalog_has_no_problem():
    assert problems([catalog.ROOT]) == []


def test_a_sound_folder_has_no_problem_even_from_windows(tmp_path):
    changes = {PAGE: "\ufeff" + ARTICLE.replace("\n", "\r\n"), "articles/.DS_Store": ""}
    assert problems([catalog.ROOT, team_folder(tmp_path, changes)]) == []


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_reported_once_with_its_file(tmp_path, message):
    [problem] = problems([catalog.ROOT, team_folder(tmp_path, FAULTS[message])])
    assert problem.startswith(str(tmp_path))
    assert message in problem


@pytest.mark.parametrize(
    ("slug", "entry", "message"),
    [
        ("silu-mul", "", "operator silu_mul has no article"),
        ("verification", "", "the link from a failed rung: dead link verification#parity"),
        ("ceiling", "", "the reviewers' checklist: dead link ceiling#finding-f"),
        ("moe", "operators: [moe]", "the reviewers' checklist: dead link moe#how-it-goes-silently-wrong"),
    ],
)
def test_a_replacement_must_keep_what_others_rely_on(tmp_path, slug, entry, message):
    entry = entry.replace("[moe]", str(list(catalog.articles()["moe"].operators)))
    assert message in "\n".join(problems([catalog.ROOT, team_folder(tmp_path, replacing(slug, entry))]))


def test_an_operators_own_article_comes_before_a_guide_that_names_it():
    guide = catalog.articles()["ceiling"].model_copy(update={"operators": operators.names()})
    for name in operators.names():
        assert catalog.about(name, {"guide": guide} | catalog.articles())[0].kind == "operator"


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"\frac{1}{(1 - f) + f/s}", "1/((1 − f) + f/s)"),
        (r"\sqrt{x_i^2 + \epsilon}", "√(x_i^2 + ϵ)"),
        (r"\text{bytes} \le 2^{31}", "bytes ≤ 2^31"),
    ],
)
def test_maths_reads_as_a_line_of_text(latex, text):
    assert maths.text(latex) == text


@pytest.mark.parametrize(
    "source",
    [
        "<script>alert(1)</script>",
        "a <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1))",
        r"$\text{<script>alert(1)</script>}$",
        r"$\href{javascript:alert(1)}{x}$",
        "![<img src=x>](https://example.org/a.png)",
        '```"><script>\n<script>\n```',
    ],
)
def test_an_article_can_run_nothing_and_fetch_nothing(source):
    assert not re.search("<script|<img|href=", Document(source).html(str, {}))


def test_a_figure_keeps_only_what_draws(tmp_path):
    extra = """<script>alert(1)</script><style>body { display: none }</style><a href="javascript:alert(1)"/>
        <foreignObject><img src="x"/></foreignObject><use href="https://example.org/a.svg#b"/>
        <rect onload="alert(1)" fill="url(https://example.org/a)" style="position: fixed; opacity: .5"/>"""
    cleaned = svg.sanitise(team_folder(tmp_path, {DRAWING: FIGURE.replace("<text>", f"{extra}<text>")}) / DRAWING)
    assert not re.search("alert|example.org|display|fixed|<img", cleaned)
    assert all(kept in cleaned for kept in ('id="rack.tip"', "url(#rack.tip)", 'opacity=".5"', "a &lt; b"))
    assert ElementTree.fromstring(cleaned).get("viewBox") == "0 0 720 90"


def test_the_table_of_ceilings_is_right():
    rows = re.findall(r"^\| (\d+)% \| (.*)× \|$", catalog.articles()["ceiling"].markdown, re.MULTILINE)
    assert len(rows) == 3
    for share, figures in rows:
        expected = [ceiling(int(share) / 100, speedup) for speedup in (1.5, 3, 10, float("inf"))]
        assert [float(figure) for figure in figures.split("× | ")] == pytest.approx(expected, abs=5e-4)
