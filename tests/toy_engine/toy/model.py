"""Qwen3 in NumPy, one request at a time."""

import json
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from toy import kernels


class Model:
    def __init__(self, folder):
        self.config = json.loads(Path(folder, "config.json").read_text())
        self.weights, self.events = load_file(f"{folder}/model.safetensors"), None

    def launch(self, kernel, *arguments):
        start, result = time.perf_counter(), kernel(*arguments)
        if self.events is not None:
            times = {"ts": start * 1e6, "dur": (time.perf_counter() - start) * 1e6}
            self.events.append({"ph": "X", "cat": "kernel", "name": kernel.__name__, **times})
        return result

    def norm(self, x, name):
        return self.launch(kernels.rms_norm, x, self.weights[f"{name}.weight"], self.config["rms_norm_eps"])

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].T

    def attend(self, x, name, cache):
        q, k, v = (self.linear(x, f"{name}.{n}_proj").reshape(len(x), -1, self.config["head_dim"]) for n in "qkv")
        keys, values = cache.get(name, (k[:0], v[:0]))
        positions, theta = len(keys) + np.arange(len(x)), self.config["rope_parameters"]["rope_theta"]
        q = self.launch(kernels.rope, self.norm(q, f"{name}.q_norm"), positions, theta)
        k = self.launch(kernels.rope, self.norm(k, f"{name}.k_norm"), positions, theta)
        cache[name] = np.concatenate([keys, k]), np.concatenate([values, v])
        k, v = (each.repeat(q.shape[1] // k.shape[1], 1) for each in cache[name])
        scores = np.exp(np.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5) * (positions[:, None] >= range(len(k)))
        mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v)
        return self.linear(mixed.reshape(len(x), -1), f"{name}.o_proj")

    def logprobs(self, tokens, cache):
        x = self.weights["model.embed_tokens.weight"][tokens]
        for layer in (f"model.layers.{number}" for number in range(self.config["num_hidden_layers"])):
            x = x + self.attend(self.norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn", cache)
            y = self.norm(x, f"{layer}.post_attention_layernorm")
            gate, up = (self.linear(y, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
            x = x + self.linear(self.launch(kernels.silu_mul, gate, up), f"{layer}.mlp.down_proj")
        logits = self.linear(self.norm(x[-1], "model.norm"), "lm_head").astype(float)
        return logits - np.log(np.exp(logits).sum())
