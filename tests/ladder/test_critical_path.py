"""Where a step's time goes, when kernels start before the one ahead has ended."""

from benchmarks.tuned_head import critical_path


def test_a_kernel_is_charged_nothing_for_its_wait_and_gaps_are_idle():
    spans = [("norm", 0, 2), ("product", 1, 19), ("norm", 3, 18), ("copy", 25, 1)]
    events = [{"cat": "kernel", "name": name, "ts": start, "dur": length} for name, start, length in spans]
    microseconds, calls = critical_path([*events[::-1], {"cat": "cpu_op", "name": "host", "ts": 0, "dur": 99}])
    assert microseconds == {"product, after norm": 18, "norm, after product": 1, "copy, after norm": 1, "idle": 4}
    assert calls["product, after norm"] == 1
