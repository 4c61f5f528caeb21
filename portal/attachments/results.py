"""Reads the results of `vllm bench serve`, SGLang's `bench_serving` and `lm_eval`, as saved or as printed.

It does not import Django, because `submit` checks a file before it sends it.
"""

import json
import re
from collections.abc import Iterator
from math import isfinite
from typing import IO, Any, Literal

from kernels.tables import Layout, Row, TableError, find_table
from kernels.text import decode
from runner.system.records import Record, Text

MAX_BYTES = 2 * 2**20
MAX_RESULTS = 32
MAX_FIGURES = 500
TOOLS = {"vllm": "vllm bench serve", "sglang": "SGLang's bench_serving", "lm_eval": "lm_eval"}
TOOLS_IN_WORDS = "vllm bench serve, SGLang's bench_serving or lm_eval"
THROUGHPUT = "Output tokens/s"

_LATENCIES = {"ttft": "Time to the first token", "tpot": "Time per output token", "itl": "Inter-token latency"}
_SERVED = [
    # Our name, the key in a saved result, and the label in a printed one.
    (THROUGHPUT, "output_throughput", "output token throughput (tok/s)"),
    ("Requests/s", "request_throughput", "request throughput (req/s)"),
    *(
        (f"{name}, {statistic}, ms", f"{statistic}_{key}_ms", f"{statistic} {key} (ms)")
        for key, name in _LATENCIES.items()
        for statistic in ("mean", "median", "p90", "p99")
    ),
    ("Requests completed", "completed", "successful requests"),
    ("Requests failed", "failed", "failed requests"),
    ("Tokens in", "total_input_tokens", "total input tokens"),
    ("Tokens out", "total_output_tokens", "total generated tokens"),
]
_KEYS = {label: key for _, key, label in _SERVED} | {
    "maximum request concurrency": "max_concurrency",
    "max request concurrency": "max_concurrency",
    "request rate configured (rps)": "request_rate",
    "traffic request rate": "request_rate",
    "backend": "server_info",  # Only SGLang prints the one, and saves the other.
}
_SERVING_TITLE = re.compile("serving benchmark result", re.IGNORECASE)
_JSON_START = re.compile(r'^(?:\[\s{0,20})?\{\s{0,20}"', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LONGEST_NAME = 200


class ResultError(ValueError):
    """A file holds no result that can be read. The message tells the user why."""


class Figure(Record):
    name: Text
    value: float
    error: float | None = None
    """One standard error, where the tool gives it."""


class Result(Record):
    """One run of a tool."""

    tool: Literal["vllm", "sglang", "lm_eval"]
    model: Text = ""
    setting: Text = ""
    """Runs from before and after a change are compared only where this is the same."""
    figures: list[Figure]


def read_text(file: IO[bytes]) -> str:
    content = file.read(MAX_BYTES + 1)
    _check_size(len(content))
    try:
        return decode(content)
    except UnicodeDecodeError:
        raise ResultError("This is not UTF-8 text. Save it as UTF-8.") from None


def read(text: str) -> list[Result]:
    """Read the runs in a file, whose format is told from its content. A file that was appended to has several."""
    _check_size(len(text))
    text = _COLOUR.sub("", text).lstrip("\ufeff").strip()
    if not _SERVING_TITLE.search(text) and (start := _JSON_START.search(text)):
        objects = _objects(text[start.start() :].partition("\n```")[0])
        found = [_saved_evaluation(each) if "results" in each else _serving_result(each) for each in objects]
    else:
        found = [_serving_result(_printed_values(block)) for block in _SERVING_TITLE.split(text, MAX_RESULTS + 1)[1:]]
        try:
            found.append(_printed_evaluation(text))
        except TableError as error:
            raise ResultError(str(error)) from None
    if not (found := [each for each in found if each.figures]):
        raise ResultError(f"It holds no result of {TOOLS_IN_WORDS}. Give the JSON that it saves, or what it prints.")
    if len(found) > MAX_RESULTS or any(len(each.figures) > MAX_FIGURES for each in found):
        raise ResultError(f"A file holds at most {MAX_RESULTS} runs, of {MAX_FIGURES} figures each.")
    return found


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ResultError(f"It is larger than {MAX_BYTES >> 20} MiB. Save the result without each request's details.")


def _objects(text: str) -> list[dict[str, Any]]:
    """Parse one JSON object, an object on each line, or an array of them."""
    found: list[Any] = []
    try:
        while text and len(found) <= MAX_RESULTS:
            value, end = json.JSONDecoder().raw_decode(text)
            found += value if isinstance(value, list) else [value]
            text = text[end:].lstrip()
    except (ValueError, RecursionError) as error:
        raise ResultError(f"Its JSON is cut short or damaged: {error}.") from None
    if len(found) > MAX_RESULTS:
        raise ResultError(f"A file holds at most {MAX_RESULTS} runs.")
    return [each for each in found if isinstance(each, dict)]


def _printed_values(block: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in block.splitlines()[1:]:
        label, colon, value = line.lower().rpartition(":")
        if not colon and label + value and not value.strip("= \t"):  # Other reports follow this rule.
            break
        if key := _KEYS.get(" ".join(label.strip(" >|").split())):
            values.setdefault(key, value.strip(" |"))
    return values


def _serving_result(values: dict[str, Any]) -> Result:
    figures = [
        Figure(name=name, value=got) for name, key, _ in _SERVED if (got := _number(values.get(key))) is not None
    ]
    most, rate = _number(values.get("max_concurrency")), _number(values.get("request_rate"))
    setting = [f"at most {most:g} concurrent" if most else "", f"{rate:g} requests a second" if rate else ""]
    return Result(
        tool="sglang" if values.keys() & {"dataset_name", "input_throughput", "server_info"} else "vllm",
        model=_name(values.get("model_id") or _object(values, "server_info").get("model_path")),
        setting=", ".join(filter(None, setting)),
        figures=figures if _number(values.get("output_throughput")) is not None else [],
    )


def _saved_evaluation(values: dict[str, Any]) -> Result:
    figures, tasks = list[Figure](), _object(values, "results")
    for task in tasks:
        for key, value in (scores := _object(tasks, task)).items():
            metric, comma, extraction = key.partition(",")
            if comma and not metric.endswith("_stderr"):
                shots = _object(values, "n-shot").get(task, "")
                figures += _score(task, shots, metric, extraction, value, scores.get(f"{metric}_stderr,{extraction}"))
    return Result(tool="lm_eval", model=_name(values.get("model_name")), figures=figures)


def _printed_evaluation(text: str) -> Result:
    """Read lm_eval's Markdown table, which names a task only in its first row."""
    layout = Layout(
        lambda keys: ["metric", "value"] if {"metric", "value"} <= set(keys) else [], skips_ragged_rows=True
    )
    figures, task = dict[str, Figure](), ""
    if table := find_table((line.lstrip("> ") for line in text.splitlines()), layout):
        task_column = next(filter(None, table.headings))
        for row in table.rows:
            task = row.cells[task_column].lstrip("- ") or task
            shots, metric, extraction = (row.cells.get(name, "") for name in ("nshot", "metric", "filter"))
            scores = _score(task, shots, metric, extraction, _cell_number(row, "value"), _cell_number(row, "stderr"))
            figures |= {figure.name: figure for figure in scores}
            if len(figures) > MAX_FIGURES:
                break
    return Result(tool="lm_eval", figures=list(figures.values()))


def _cell_number(row: Row, heading: str) -> float | None:
    """Return None for a cell with no digit, such as N/A or the rule under the header."""
    return row.number(heading) if re.search(r"\d", row.cells.get(heading, "")) else None


def _score(task: str, shots: object, metric: str, extraction: str, value: object, error: object) -> Iterator[Figure]:
    if (number := _number(value)) is not None:
        parts = [task, f"{shots}-shot" if shots not in ("", None) else "", metric, extraction * (extraction != "none")]
        yield Figure(name=_name(", ".join(filter(None, parts))), value=number, error=_number(error))


def _object(values: dict[str, Any], key: str) -> dict[str, Any]:
    return table if isinstance(table := values.get(key), dict) else {}


def _name(value: object) -> str:
    return value[:_LONGEST_NAME].encode(errors="replace").decode() if isinstance(value, str) else ""


def _number(value: Any) -> float | None:
    try:
        return number if not isinstance(value, bool) and isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None
