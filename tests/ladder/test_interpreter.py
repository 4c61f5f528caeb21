"""The corrections to Triton's interpreter that can be seen without starting a child."""

from types import SimpleNamespace

import numpy
import pytest

pytest.importorskip("triton")

from triton.runtime import interpreter

from runner.child.interpreter import _read_loop_bounds_with_any_numpy


@pytest.mark.filterwarnings("error")
def test_a_loop_bound_is_read_although_triton_3_6_calls_int_on_an_array(monkeypatch):
    def as_in_3_6(tensor, scope):
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data))

    class Scalar:
        handle = SimpleNamespace(data=numpy.array([3]))

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", as_in_3_6)
    _read_loop_bounds_with_any_numpy()
    interpreter._patch_lang_tensor(Scalar, interpreter._LangPatchScope())
    assert list(range(Scalar())) == [0, 1, 2]
