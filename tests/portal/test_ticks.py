import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portal.core.ticks import Scale


@pytest.mark.parametrize(
    ("values", "is_log", "ticks"),
    [
        ([0.83, 1.2], False, [0.8, 0.9, 1, 1.1, 1.2]),
        ([0, 255], False, [0, 100, 200, 300]),
        ([0, 0], False, [0, 0.2]),
        ([3e-6, 7e-6], False, [3e-6, 4e-6, 5e-6, 6e-6, 7e-6]),
        ([0.97, 1.3], True, [0.9, 1, 1.1, 1.2, 1.3]),
        ([0.7, 8], True, [0.5, 1, 2, 5, 10]),
        ([1, 100], True, [1, 10, 100]),
        ([2, 3e9], True, [1, 1e2, 1e4, 1e6, 1e8, 1e10]),
    ],
)
def test_ticks_are_round_and_enclose_the_values(values, is_log, ticks):
    assert Scale.around(values, 0, 100, is_log=is_log).ticks == ticks


@settings(deadline=None, max_examples=60)
@given(st.floats(1e-9, 1e15), st.floats(1, 4) | st.floats(1, 1e9), st.booleans())
def test_any_values_lie_on_an_axis_of_a_few_ticks(low, ratio, is_log):
    scale = Scale.around([low, low * ratio], 200, 0, is_log=is_log)
    assert 2 <= len(scale.ticks) <= 8
    assert 200 >= scale.at(low) >= scale.at(low * ratio) >= 0
