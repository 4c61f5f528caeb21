"""Holds an operator's page and the insights to a live runner's raw samples, with arithmetic of the test's own."""

import re

from playwright.sync_api import expect


def ratio(pairs):
    """Total time over total time, of all the runs together."""
    return sum(sum(each["head"]) for each in pairs) / sum(sum(each["other"]) for each in pairs)


def assert_pages_give_the_evidence(page, site, accepted, rejected):
    """An RMSNorm was accepted on tiny-cpu, the new baseline was surveyed, and a slower RMSNorm was rejected."""
    records = site.evidence(accepted)["evidence"]
    timed, served = ([each for each in records if each["rung"] == rung] for rung in ("microbenchmark", "serving"))
    speedup = ratio([each["operator_seconds"] for each in timed])
    share = 1 - 1 / ratio([each["removal_seconds"] for each in timed])
    gain = ratio([run["seconds"] for each in served for run in each["workloads"] if not run["is_guard"]])

    page.goto(f"{site.url}/operators/rms_norm/")
    expect(page.locator("#answer")).to_contain_text(f"{speedup:.2f}× the baseline's speed #{accepted} on tiny-cpu")
    expect(page.locator("#answer")).to_contain_text("1 rejected")
    figures = [f"{speedup:.2f}×", f"{share:.1%}", f"{gain:.3f}×"]
    expect(page.locator(".best .figures dd")).to_contain_text(figures)

    # The floor of a call is the one in the review's table, and the calculator gives its distance from that.
    page.get_by_text("Times and roofline").click()
    call, table = timed[-1]["timed_calls"][0], timed[-1]["tables"][0]
    row, floor = page.get_by_role("row", name=call["label"]), table["rows"][0][table["columns"].index("Roofline µs")]
    times = [f"{call['seconds'][side] * 1e6:,.2f}" for side in ("head", "candidate")]
    expect(row.locator("td")).to_contain_text([*times, floor])
    distance = row.locator("td").last.inner_text()
    row.get_by_role("link").click()
    expect(page.locator("#answer")).to_contain_text(re.compile(f"{re.escape(distance)} the floor|below the floor"))

    survey = page.request.get(f"{site.url}/targets/tiny-cpu/heads/1/survey.json").json()
    largest = max(survey["account"]["operators"], key=lambda each: each["share"]["value"])
    page.goto(f"{site.url}/operators/{largest['operator']}/")
    expect(page.locator("#answer")).to_contain_text(f"{largest['share']['value']:.1%} of the time")

    page.goto(f"{site.url}/insights/")
    expect(page.locator("#answer")).to_contain_text("2 of 2 too high")
    page.get_by_text("The figures").click()
    expect(page.get_by_role("row", name=f"#{accepted} ")).to_contain_text(f"2.500×{gain:.3f}×")
    expect(page.get_by_role("row", name=f"#{rejected} ")).to_contain_text("ceiling")
    expect(page.get_by_role("row", name="microbenchmark")).to_contain_text("1")
