import numpy as np


def rms_norm(x, weight, eps):
    squares = np.apply_along_axis(lambda row: sum(value * value for value in row), -1, x)[..., None]
    return x / np.sqrt(squares / x.shape[-1] + eps) * weight


def silu_mul(gate, up):
    return gate / (1 + np.exp(-gate)) * up


def rope(x, positions, theta):
    half = x.shape[-1] // 2
    angles = (positions[:, None, None] * theta ** (-np.arange(half) / half)).astype(x.dtype)
    a, b = x[..., :half], x[..., half:]
    return np.concatenate([a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1)
