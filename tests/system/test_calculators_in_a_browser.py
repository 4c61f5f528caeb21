import json

import pytest
from playwright.sync_api import expect

from benchmarks import portal
from kernels.model_config import write_config
from kernels.targets import QWEN3_30B_A3B
from tests.families import CONFIGS
from tests.system.test_search_in_a_browser import COMMAND, ROOT, assert_accessible

pytestmark = pytest.mark.slow


def test_from_a_config_to_a_roofline_and_a_ceiling(page, tmp_path):
    with portal.running(tmp_path / "home", "--no-examples", "--no-runner", command=COMMAND, environment=ROOT) as site:
        answer = page.locator("#answer")
        page.goto(f"{site.url}/calculators/")
        page.get_by_role("link", name="Shapes and KV bytes").click()
        page.get_by_label("Or paste it").fill(json.dumps(CONFIGS["deepseek_v3"] | {"index_topk": 8}))
        page.get_by_role("button", name="Read the config").click()
        expect(page.get_by_role("alert")).to_contain_text("sparse attention")
        assert_accessible(page)

        (config := tmp_path / "config.json").write_text(write_config(QWEN3_30B_A3B))
        page.get_by_label("Upload a config.json").set_input_files(config)
        page.get_by_label("Context, tokens").fill("2048")
        page.get_by_role("button", name="Read the config").click()
        expect(answer).to_contain_text("at 2,048 tokens")
        page.get_by_label("FP8 cache").select_option("Yes")
        page.get_by_role("button", name="Calculate").click()
        expect(answer).to_contain_text("49,152 bytes")

        page.get_by_role("link", name="8 × 2048 × 151936").click()
        page.get_by_label("Your time").fill("412")
        page.get_by_role("button", name="Calculate").click()
        expect(answer).to_contain_text("2.00× the floor")
        page.get_by_label("Your time").fill("500")
        page.get_by_label("Operator", exact=True).select_option("rms_norm")
        page.get_by_role("button", name="Choose").click()
        expect(answer).to_contain_text("Your 500")
        page.go_back()
        page.get_by_role("link", name="What would that buy?").click()
        page.get_by_label("Share of the critical path").fill("20%")
        page.keyboard.press("Enter")
        expect(answer).to_contain_text("1.111×")

        page.set_viewport_size({"width": 360, "height": 700})
        for path in ("", "ceiling/", "roofline/?time_us=3", "fusion/", "model/"):
            page.goto(f"{site.url}/calculators/{path}")
            assert_accessible(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
