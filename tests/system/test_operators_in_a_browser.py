"""An operator's page, the calculator that it links to, and a team's article with maths."""

import pytest
from playwright.sync_api import expect

from knowledge import catalog
from portal import workflow
from portal.workflow import jobs
from runner.results.evidence import Status
from tests.articles import team_folder
from tests.evidence import record
from tests.portal.reviewing import changed, person
from tests.portal.timings import SHAPE, distinct, judge, timing

pytestmark = pytest.mark.slow

MATHS = r"""# Our rack
The norm is
$$
\begin{aligned}
r &= \operatorname{rms}(x) \\[4pt]
y_{\text{row}} &= x / r
\end{aligned}
$$
"""


@pytest.fixture
def reviews(transactional_db, own_services):
    """The fastest kernel has a copy that was found wrong, and a reviewer rejected the next. They are made first, as
    Django will not query beside a running browser."""
    author, runner = person("author"), jobs.register("tester")[0]
    judge(workflow.submit(changed("# One"), author), runner, timing(1e-5))
    judge(workflow.submit(changed("# Two"), author), runner, record("numerics", Status.FAIL))
    workflow.reject(judge(distinct(author), runner, timing(1e-4)), person("reviewer"), "Too much to keep up.")


@pytest.fixture
def article(tmp_path, monkeypatch):
    folder = team_folder(tmp_path, {"articles/our-rack.md": MATHS.replace("\n", "\r\n")})
    monkeypatch.setenv("HEADROOM_KNOWLEDGE", str(folder))
    catalog.current.cache_clear()
    yield
    catalog.current.cache_clear()


def test_the_best_kernel_its_roofline_and_a_teams_maths(reviews, article, live_server, page):
    page.goto(f"{live_server.url}/operators/rms_norm/")
    expect(page.locator("#answer")).to_contain_text("10.00× the baseline's speed Rejected")
    expect(page.locator(".best .meta").first).to_contain_text("#3 ")
    page.get_by_text("Times and roofline").click()
    expect(page.get_by_role("row", name=SHAPE)).to_contain_text("52.45 memory 1.91×")
    page.get_by_role("link", name=SHAPE).click()
    for figure in ("at least 52.5 µs", "1.91× the floor"):
        expect(page.locator("#answer")).to_contain_text(figure)

    page.goto(f"{live_server.url}/calculators/roofline/?operator=block_scaled_gemm")
    for dim in ("tokens", "in_features", "out_features"):
        page.get_by_label(dim, exact=True).fill("4096")
    page.get_by_label("Roofs").select_option("Data sheet")
    page.get_by_role("button", name="Calculate").click()
    expect(page.locator("#answer")).to_contain_text("69.4 µs")

    page.goto(f"{live_server.url}/knowledge/our-rack/")
    upper, lower = (each.bounding_box() for each in page.locator("math mo", has_text="=").all())
    assert (upper["x"], upper["y"] + upper["height"] < lower["y"]) == (pytest.approx(lower["x"], abs=1), True)
    assert not set("&\\$") & set(page.locator(".prose").text_content())
