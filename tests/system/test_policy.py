"""The content security policy, in a real browser."""

import pytest

from portal import workflow
from tests.people import browser
from tests.portal.route_objects import World
from tests.portal.test_access import RULES

pytestmark = pytest.mark.slow

_LISTEN = """
window.violations = [];
addEventListener("securitypolicyviolation", each => violations.push(`${each.violatedDirective} ${each.blockedURI}`));
"""


@pytest.fixture
def visits(transactional_db):
    """Each with the session to see it by. Django will not query beside a running browser."""
    world = World()
    workflow.reply(world.thread, world.people["author"], "| left | right |\n|:--|--:|\n| 1 | 2 |")
    found = []
    for route, rule in RULES.items():
        client = browser(world.people["author" if rule.get("GET") == "author" else "admin"])
        path = f"{world.address(route, rule.get('about'))}?{rule.get('query', '')}"
        response = client.get(path)
        if response.status_code == 200 and response["Content-Type"].startswith(("text/html", "image/svg")):
            found.append((path, client.cookies["sessionid"].value))
    visitors = ["/accounts/login/", "/admin/login/", "/no/such/page/", "/knowledge/attention/"]
    return found + [(path, "none") for path in visitors]


def test_no_page_breaks_the_policy_and_what_is_slipped_into_one_does_not_run(visits, live_server, page):
    page = page.context.browser.new_page()  # The fixture's own would fail on the breach below.
    page.add_init_script(_LISTEN)
    page.set_default_timeout(120_000)
    findings = []
    for path, session in visits:
        page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
        page.goto(live_server.url + path)
        page.wait_for_timeout(20)  # Not in the page: a figure is sandboxed, and its timers never fire.
        findings += [f"{path}: {each}" for each in page.evaluate("window.violations ?? []")]
    assert len(visits) > 60
    assert not findings, "\n".join(findings)

    page.evaluate("""document.body.innerHTML = '<img src="/nothing" onerror="window.hasRun = 1" style="width: 9px">'""")
    page.wait_for_function("() => violations.length > 1 || window.hasRun")
    assert sorted(page.evaluate("violations")) == ["script-src-attr inline", "style-src-attr inline"]
