"""Writes the shell commands that repeat a comparison with vLLM's own tools and lm_eval, and nothing of Headroom.

Each side's server gets the options that a runner's gets. Every value that a user chose is quoted for the shell.
"""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from kernels import engine_flags, published_models, targets, toml, traffic
from kernels.config_model import config_of, loadable_config, model_class
from kernels.model import Model
from kernels.own_base import as_stock
from kernels.targets import FP8_BLOCK, TEMPERATURE, TOP_K, TOP_P, Target, Workload
from runner.engine.patched.definition import SHIPPED
from runner.engine.vllm import server

REPOSITORY = "https://github.com/vllm-project/vllm"
_ADDRESS = "http://127.0.0.1:8000"
_SIDES = "for side in baseline candidate; do"
_WIDTH = 110
_COMPILED = re.compile(r"(csrc|cmake|rust)/|(CMakeLists\.txt|setup\.py)$")
"""No published wheel holds a change to these."""
_PUBLISHED = {
    "Qwen/Qwen3-0.6B": targets.QWEN3_06B,
    "Qwen/Qwen3-8B": targets.QWEN3_8B,
    "Qwen/Qwen3-32B": targets.QWEN3_32B,
    "Qwen/Qwen3-30B-A3B": targets.QWEN3_30B_A3B,
    "Qwen/Qwen3-8B-AWQ": published_models.QWEN3_8B_AWQ,
    "Qwen/Qwen3.5-35B-A3B": published_models.QWEN35_35B_A3B,
    "deepseek-ai/DeepSeek-V3": published_models.DEEPSEEK_V3,
    "google/gemma-3-1b-it": published_models.GEMMA3_1B,
    "openai/gpt-oss-20b": published_models.GPT_OSS_20B,
}
_TOKENIZER = """\
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
words = Tokenizer(models.WordLevel({{f"<{{n}}>": n for n in range({vocab})}}, "<0>"))
words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained("model")"""
_WEIGHTS = """\
from transformers import AutoConfig, AutoModelForCausalLM, set_seed
set_seed(0)
AutoModelForCausalLM.from_config(AutoConfig.from_pretrained("model")).save_pretrained("model")"""


@dataclass(frozen=True)
class Wheels:
    """The sides of a kernel, which share one vLLM. Each has a head's wheel in a folder of its name."""

    baseline: str
    """The wheel's address, or "" for the stock engine."""
    candidate: str
    version: str

    program = 'PYTHONPATH="$PWD/$side" vllm'

    def install(self, target: Target) -> Iterator[str]:
        release = self.version.partition("+")[0]
        if target.hardware.is_gpu:
            yield shlex.join(["pip", "install", f"vllm=={release}" if release else "vllm", "lm_eval[api]"])
        else:
            yield "pip install 'lm_eval[api]'  # beside vLLM's build for the CPU"
        for side, address in (("baseline", self.baseline), ("candidate", self.candidate)):
            yield f"pip install --no-deps --target {side} {shlex.quote(address)}" if address else f"mkdir {side}"


@dataclass(frozen=True)
class Download:
    """A diff on the portal."""

    address: str
    paths: Sequence[str]
    library: str = ""
    """Set if it changes this library, and not vLLM."""

    def apply(self, side: str) -> Iterator[str]:
        command = f"curl -fsS {shlex.quote(self.address)} | git -C {side} apply"
        if not self.library:
            yield command
            return
        # An installed library is laid out unlike its repository, so each folder is patched in a copy.
        known = toml.parse((SHIPPED / "vllm.toml").read_text(encoding="utf-8"))["libraries"]
        for folder, package in known.get(self.library, {self.library: self.library}).items():
            if any(path.startswith(f"{folder}/") for path in self.paths):
                place = side if package.startswith("vllm/") else f"{side}/.venv/lib/*/site-packages"
                installed, copy = f"{place}/{package}", f"{side}/library/{folder}"
                yield f"mkdir -p {copy} && cp -r {installed}/. {copy}"
                yield f"{command} --directory=library --include='library/{folder}/*'"
                yield f"cp -r {copy}/. {installed}"


@dataclass(frozen=True)
class Diffs:
    """The sides of a patch, each a checkout with an environment of its own."""

    accepted: Sequence[Download]
    """The diffs that both sides have."""
    candidate: Download

    program = "$side/.venv/bin/vllm"

    def install(self, target: Target) -> Iterator[str]:
        paths = (path for each in (*self.accepted, self.candidate) if not each.library for path in each.paths)
        borrowed = "VLLM_USE_PRECOMPILED=1 VLLM_PRECOMPILED_WHEEL_COMMIT=$(git -C $side rev-parse HEAD) \\\n    "
        how = "" if any(map(_COMPILED.match, paths)) else borrowed
        how = how if target.hardware.is_gpu else "VLLM_TARGET_DEVICE=cpu "
        yield _SIDES
        yield f"  git clone {REPOSITORY} $side && git -C $side checkout --detach {shlex.quote(target.commit)}"
        yield "done"
        yield from self._applying(to_libraries=False)
        yield _SIDES
        yield "  python3 -m venv $side/.venv"
        yield f"  {how}$side/.venv/bin/pip install -e ./$side 'lm_eval[api]'"
        yield "done"
        yield from self._applying(to_libraries=True)
        yield ". baseline/.venv/bin/activate"

    def _applying(self, *, to_libraries: bool) -> Iterator[str]:
        for side, downloads in (("baseline", self.accepted), ("candidate", [*self.accepted, self.candidate])):
            yield from (line for each in downloads if bool(each.library) == to_libraries for line in each.apply(side))


@dataclass(frozen=True)
class Recipe:
    target: Target
    sides: Wheels | Diffs
    missing: Sequence[str] = ()
    """The libraries that the measured vLLM lacked."""

    @property
    def checkpoint(self) -> str:
        """Return the name of the whole, trained model on Hugging Face, or "" if it is not known."""
        model = self.target.published_model
        if model.weights or (self.target.fp8_activations and not model.quantisation.method):
            return model.weights or ""
        return next((name for name, known in _PUBLISHED.items() if replace(model, label=known.label) == known), "")

    @property
    def serves_checkpoint(self) -> bool:
        return bool(self.checkpoint) and not self.target.part_label

    @property
    def has_dummy_weights(self) -> bool:
        """Tell if the model is one of which transformers cannot write a random checkpoint that vLLM loads."""
        target = self.target
        is_plain = not (target.model.quantisation.method or target.fp8_activations or target.model.is_multimodal)
        return not self.serves_checkpoint and not (is_plain and target.has_teacher)

    def install(self) -> str:
        return "\n".join(self.sides.install(self.target))

    def model(self) -> str:
        """Return the commands that write the target's model into `model/`, or "" if the checkpoint is served."""
        if self.serves_checkpoint:
            return ""
        code = [_TOKENIZER.format(vocab=self.target.model.vocab), *[_WEIGHTS] * (not self.has_dummy_weights)]
        config = shlex.quote(json.dumps(self._config(self.target.model)))
        return "\n".join([f"mkdir model && printf %s {config} > model/config.json", "python - <<'END'", *code, "END"])

    def speed(self) -> str:
        target, name = self.target, shlex.quote(self.checkpoint) if self.serves_checkpoint else "model"
        bench = [
            *("--base-url", _ADDRESS, *workload_options(target.workload), "--ignore-eos"),
            *("--temperature", TEMPERATURE, "--top-k", TOP_K, "--top-p", TOP_P),
            *("--num-warmups", target.workload.concurrency, "--metric-percentiles", "50,90", "--save-result"),
        ]
        client = f"vllm bench serve --model {name}", *_quoted(bench), "--result-filename $side.json"
        return self._each_side(name, [*self._options(), *["--load-format", "dummy"] * self.has_dummy_weights], client)

    def accuracy(self) -> str:
        """Return the commands for GSM8K on the whole, trained model. It generates, and so reaches decode's kernels."""
        target = self.target
        options = self._options() if self.serves_checkpoint else self._options_of_the_whole()
        settings = f"base_url={_ADDRESS}/v1/completions,num_concurrent={target.workload.concurrency}"
        client = (
            "lm_eval --model local-completions --tasks gsm8k --num_fewshot 5",
            f'--model_args "model=$MODEL,{settings}"',
        )
        named = f"MODEL={shlex.quote(self.checkpoint)}" if self.checkpoint else ': "${MODEL:?Name a trained model}"'
        return "\n".join([named, self._each_side('"$MODEL"', options, (*client, "--output_path $side-gsm8k"))])

    def other_loads(self) -> dict[str, str]:
        """Return the options of `vllm bench serve` for each guard and for the traffic, in place of the workload's."""
        target, load = self.target, self.target.traffic
        loads = {f"Guard: {each.label}": workload_options(each) for each in traffic.guards(target)}
        if not load.trace:
            prompt, output = load.lengths or (target.workload.prompt_tokens, target.workload.output_tokens)
            lengths = _lengths(prompt, output, min(target.workload.shared_tokens, prompt - 1), prefixes=1)
            bars = f"P90 TTFT under {target.first_token_bar * 1e3:g} ms, TPOT under {target.per_token_bar * 1e3:g} ms"
            loads[f"Latency: {bars}"] = [*lengths, "--request-rate", f"{load.rate:g}", "--num-prompts", load.requests]
        return {label: " ".join(_quoted(options)) for label, options in loads.items()}

    def _each_side(self, model: str, options: Sequence[object], client: Sequence[str]) -> str:
        switches = [f"{variable}=0" for name, variable in server.OPTIONAL.items() if name in self.missing]
        own_length = self.target.model.max_context or (0 if self.target.model.weights else self._context)
        switches += ["VLLM_ALLOW_LONG_MAX_MODEL_LEN=1"] * (self._context > own_length)
        start = [*switches, 'VLLM_CACHE_ROOT="$PWD/$side-cache"', f"{self.sides.program} serve {model}"]
        return "\n".join(
            [
                _SIDES,
                _wrapped([*start, *_quoted(["--host", "127.0.0.1", *options]), "&"]),
                f"  until curl -fs {_ADDRESS}/health || ! kill -0 $!; do sleep 2; done",
                _wrapped(client),
                "  kill $!; wait $!",
                "done",
            ]
        )

    def _options(self) -> list[str]:
        target = self.target
        length = ["--max-model-len", str(self._context)] * (not target.model.config)
        return [
            *server.options(as_stock(self.target), self.missing),
            *length,
            *engine_flags.arguments(target.engine_flags),
        ]

    def _options_of_the_whole(self) -> list[str]:
        target = as_stock(self.target)
        # On a CPU vLLM would take nearly all the memory, and leave none for lm_eval.
        shares_the_host = ["--kv-cache-memory-bytes", str(target.cache_bytes), "--gpu-memory-utilization", "0.05"]
        return [
            *("--dtype", target.dtype, *["--enforce-eager"] * (not target.compiles)),
            *["--tensor-parallel-size", str(target.tensor_parallel)] * (target.tensor_parallel > 1),
            *["--language-model-only"] * target.model.is_multimodal,
            *shares_the_host * (not target.hardware.is_gpu),
            *engine_flags.arguments(target.engine_flags),
        ]

    @property
    def _context(self) -> int:
        return server.context_of(as_stock(self.target))

    def _config(self, model: Model) -> dict[str, object]:
        config = loadable_config(config_of(model))
        config |= {"architectures": [model_class(config)], "dtype": self.target.dtype}
        if not model.config:
            config["max_position_embeddings"] = self._context
            if self.target.fp8_activations:
                blocks = {"activation_scheme": "dynamic", "weight_block_size": [FP8_BLOCK, FP8_BLOCK]}
                config["quantization_config"] = {"quant_method": "fp8", **blocks}
        return config


def workload_options(workload: Workload) -> list[object]:
    """Return the options that send as many requests as one side's turn has."""
    lengths = _lengths(workload.prompt_tokens, workload.output_tokens, workload.shared_tokens, workload.blocks)
    return [
        *lengths,
        "--max-concurrency",
        workload.concurrency,
        "--num-prompts",
        workload.concurrency * workload.blocks,
    ]


def _lengths(prompt: int, output: int, shared: int, prefixes: int) -> list[object]:
    if not shared:
        return ["--dataset-name", "random", "--random-input-len", prompt, "--random-output-len", output]
    sizes = {"prefix-len": shared, "suffix-len": prompt - shared, "output-len": output, "num-prefixes": prefixes}
    options = (word for name, size in sizes.items() for word in (f"--prefix-repetition-{name}", size))
    return ["--dataset-name", "prefix_repetition", *options, "--disable-shuffle"]


def _quoted(words: Iterable[object]) -> list[str]:
    """Quote each word, and join each option with its values, so that no line ends between them."""
    groups: list[str] = []
    for word in map(str, words):
        groups.append(shlex.quote(word) if word.startswith("--") else f"{groups.pop()} {shlex.quote(word)}")
    return groups


def _wrapped(parts: Iterable[str]) -> str:
    lines = [" "]
    for part in parts:
        if lines[-1].strip() and part != "&" and len(lines[-1]) + len(part) >= _WIDTH:
            lines.append("   ")
        lines[-1] += f" {part}"
    return " \\\n".join(lines)
