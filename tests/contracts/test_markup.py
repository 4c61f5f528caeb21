"""Articles are CommonMark with tables. markdown-it, which implements that specification, gives the right values."""

import re
from html import unescape

import pytest
from markdown_it import MarkdownIt

from knowledge import catalog, maths
from knowledge.markup import Document

COMMONMARK = MarkdownIt("js-default", {"html": False})
ENVIRONMENTS = ("aligned", "align", "align*", "split", "gather", "gathered", "multline*", "cases", "dcases", "pmatrix")
SOURCES = [
    "- a\n  - b\n    - c\n- d",
    "1. a\n   - b\n   - c\n2. d",
    "- a\n   - b\n- c\n    - d\n- e\n\t- f",
    "1. a\n  - b\n2. c",
    "10. a\n    - b\n11. c",
    "Text:\n- a\n- b\n\nText:\n1. a",
    "In\n2024. it was",
    "1) a\n2) b\n\n3. c",
    "- a\n* b\n* * *\n- c\n---",
    "- a\n\n  more\n- b\n\nafter",
    "- a\nlazy\n- b\n  wrapped\n-\n- c",
    "Text\n| a | b |\n|---|---|\n| 1 | 2 |\n## Next\ntext",
    "a | b\n- | -\n1 | 2\n\nafter",
    "| a | b |\n|---|---|\n| `x \\| y` | p \\| q |\n| 1 |\n- item",
    "- a\n  | a | b |\n  |---|---|\n  | 1 | 2 |",
    "Text\n```\nx = 1\n\n\n# c\n- y\n```\nafter",
    "1. a\n   ```\n   ls\n   ```\n2. b",
    "1. a\n\n   ```\n   ls\n\n   pwd\n   ```\n\n   b\n2. c",
    "- ```\n  x\n  ```\n```\ny\n```",
    "~~~ no such language\na<b && c; &amp; $x$\n~~~",
    "````\n```\nx\n```\n`````",
    "> ```\n> x\n>\n> y\n> ```",
    "    code\n\n    more\n\ntext",
    "a\n> b\n> - c\n\n> d\nlazy\n- e",
    "~~gone~~ and ~5 ms~",
    "**a *b* c** rms_norm_kernel 2 * 3 * 4",
    "a  \nb\\\nc",
    r"\<a\> \$5 \~ C:\dir \[y\]",
    "&copy; &amp; AT&T a < b `<b>&amp;`",
    "<https://a.org/x?a=1&b=2> <me@a.org> https://bare.org",
    '[a](https://a.org/x_(y) "T") [b](<c d>) [c](https://a.org/?a=1&copy=2)',
    "[a][r] [x] [r] [R][]\n\n[r]: https://a.org",
    "kernel[grid](x, y) a[i][j]",
    "#5 is no heading\n## C#\n  ### Indented ###\nB\n---\ntext",
    "<div>\n*a*\n</div>\n\nvector<int> <!-- b -->",
    "a\r\n- b\r\n  - c\r\n",
]


def html(source):
    return Document(source).html(lambda slug: f"/{slug}/", {})


def shape(page):
    """Return the tags and texts, without the portal's own attributes and the white space that a browser ignores."""
    page = re.sub(r'</?div[^>]*>| (id|tabindex)="[^"]*"| class="language-\w+"', "", page).replace("del>", "s>")
    parts = re.split(r"(<[^>]+>)", page)
    return [unescape(part).strip() for part in parts if part.strip()]


@pytest.mark.parametrize("source", SOURCES)
def test_an_article_is_read_as_commonmark(source):
    assert shape(html(source)) == shape(COMMONMARK.render(source))


def test_the_shipped_articles_have_the_blocks_that_commonmark_gives_them():
    blocks = re.compile(r"<(h[2-6]|ul|ol|li|tr|pre|blockquote|em|strong|a)\b")
    for slug, article in catalog.articles().items():
        without_formulas = re.sub(r"\$\$[^$]+\$\$|\$[^$\n]+\$", "x", article.markdown)
        assert blocks.findall(html(article.markdown)) == blocks.findall(COMMONMARK.render(without_formulas)), slug


def test_headings_have_githubs_anchors():
    document = Document("# Title\n## A b\n## A b\n### `x_y` & z?\n## Größe $f$ 2\n## ?")
    assert [each.anchor for each in document.headings()] == ["a-b", "a-b-1", "x_y--z", "größe--2"]
    assert document.headings()[2].text == "x_y & z?"


@pytest.mark.parametrize(
    ("source", "formulas"),
    [
        ("$x_i * y_i$ and $a<b$, not `$c$`", ["x_i * y_i", "a<b"]),
        ("$2 or $3", []),
        ("$$\na\n- b < c\n$$\nafter", ["\na\n- b < c\n"]),
        ("## H\n$$x$$\n\n- a\n\n  $$y$$", ["x", "y"]),
        ("| a |\n|---|\n| $\\|x\\|$ |", ["|x|"]),
        ("Text\r\n$$\r\na \\\\\r\n\r\n+ b\r\n$$\r\nafter", ["\na \\\\\n\n+ b\n"]),
        ("Text $$a\n- b$$ and \\(c_1\\), $`d*e`$, `$$` and `$`", ["a\n- b", "c_1", "d*e"]),
        ("\\[\na \\\\[2pt] b\n\\]\n\\[x^2\\] \\[1\\]", ["\na \\\\[2pt] b\n", "x^2"]),
        ("So\n\\begin{align}\na &= b\n\\end{align}", ["\\begin{align}\na &= b\n\\end{align}"]),
        ("$\\begin{matrix}a\\end{matrix}$", ["\\begin{matrix}a\\end{matrix}"]),
        ("```math\na\n```\n> $$\n> b\n> $$\n\n```\n$$c$$\n```", ["a\n", "\nb\n"]),
    ],
)
def test_formulas_are_typeset(source, formulas):
    assert [each.text for each in Document(source).formulas()] == formulas
    assert html(source).count("<math") == len(formulas)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        *((rf"\begin{{{name}}}", rf"\end{{{name}}}") for name in ENVIRONMENTS),
        (r"\begin{alignat*}{2}", r"\end{alignat*}"),
        (r"\begin{equation}\label{a}\begin{aligned}[t]", r"\end{aligned}\end{equation}"),
        (r"\begin{array}{ll}", r"\\ \end{array}"),
        (r"\begin{flalign}", r"&& \end{flalign}"),
        ("", ""),
    ],
)
def test_rows_and_columns_become_a_table(opening, closing):
    root = maths.parse(rf"{opening} a &= b \nonumber \\[4pt] c &< d {closing}", is_block=True)
    assert [["".join(cell.itertext()) for cell in row] for row in root.iter("mtr")] == [["a", "=b"], ["c", "<d"]]


@pytest.mark.parametrize(
    ("latex", "shown"),
    [
        (r"\text{top\_k, 5\% \& $x^2$}", "top_k, 5% & x2"),
        (r"\operatorname{top\_k} \operatorname*{arg\,max}_i \operatorname{log2}", "top_kargmaxilog2"),
        (r"\begin{aligned} [x] &= y \end{aligned}", "[x]=y"),
        (r"\mathbf{qk} \$", "\N{MATHEMATICAL BOLD SMALL Q}\N{MATHEMATICAL BOLD SMALL K}$"),
    ],
)
def test_texts_and_names_show_no_markup(latex, shown):
    assert "".join(maths.parse(latex).itertext()).replace("\xa0", " ") == shown


@pytest.mark.parametrize(
    "source", [r"$$\begin{tikzcd}a\end{tikzcd}$$", r"$\frac{1}$", "$a_{i$", r"$\text{\foo}$", "$$\nnever closed"]
)
def test_what_cannot_be_typeset_is_shown_as_its_source(source):
    [formula] = Document(source).formulas()
    assert maths.parse(formula.text) is None  # So `knowledge check` reports it.
    assert f"{source.strip('$')}</code>" in html(source)


def test_tables_code_and_links_get_the_portals_markup():
    page = html("| a |\n|--:|\n| [b](ceiling.md#c) |\n```python\npass\n```")
    assert page == (
        '<div class="wide" tabindex="0"><table><thead><tr><th class="align-right">a</th></tr></thead>'
        '<tbody><tr><td class="align-right"><a href="/ceiling/#c">b</a></td></tr></tbody></table></div>'
        '<pre tabindex="0"><code><span class="k">pass</span>\n</code></pre>'
    )


def test_parts_know_their_lines():
    document = Document("# T\n\n```python\na\n```\n\n[x](a.md)\n\n- b\n  ```python\n  a\n  ```\n[y](a.md)")
    assert [(each.line, each.text) for each in document.code("python")] == [(3, "a\n"), (10, "a\n")]
    assert [each.line for each in document.links()] == [7, 13]


@pytest.mark.parametrize(
    "address", ["JavaScript:a", "java&#115;cript:a", "&#32;javascript:a", "data:text/html,a", "javascript://%0Aa"]
)
def test_a_link_that_could_run_code_has_no_address(address):
    assert "href" not in html(f"[a]({address}) <{address}> [b]\n\n[b]: {address}")


def test_a_control_character_cannot_hide_a_scheme():
    assert html("[a](java&#9;script:a)") == '<p><a href="java%09script:a">a</a></p>'
