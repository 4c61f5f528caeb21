import numpy as np
from toy.kernels import rms_norm, silu_mul


def test_a_row_gets_unit_size():
    assert np.allclose(rms_norm(np.array([[3.0, -3.0]]), np.array([1.0, 2.0]), 0), [[1, -2]])


def test_an_empty_batch_stays_empty():
    """The first commit fails this one."""
    assert rms_norm(np.zeros((0, 2)), np.ones(2), 1e-6).shape == (0, 2)


def test_a_shut_gate_lets_nothing_through():
    assert silu_mul(np.zeros(2), np.ones(2)).tolist() == [0, 0]
