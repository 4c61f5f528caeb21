"""A kernel may turn its uniform number into a token in any way, so no single token is the right one.

Each token must be one that the filters allow, and many draws from one row must have the right distribution.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Contract, Control, Edge, Kernel, Values
from kernels.draw import Draw, Tensors
from kernels.families import logits as rows
from kernels.faults import at_least, common_controls, corrupted, with_values
from kernels.operators.sampling import domain
from kernels.operators.sampling.spec import SPEC
from kernels.size_domain import PEAKS_LAST
from kernels.targets import TEMPERATURE, TOP_K, TOP_P
from kernels.tolerance import Bound
from kernels.variants import Variants

_DRAWS = 48
_MANY_DRAWS = 2**14
_FEWEST_DRAWS = 8
_ENOUGH_DRAWS = 32
_MASS_ERROR = 1e-3
_STANDARD_ERRORS = 6
_SAME_PROBABILITY = 2**-20
_ALL = 2**30


def _probabilities(logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, slack: float) -> Tensor:
    """Return each token's probability. All ties at either cut are kept, so that any rule for ties is allowed."""
    scaled = (logits - logits.amax(1, keepdim=True)) / temperature.clamp(min=1e-30)[:, None]
    ordered = scaled.sort(descending=True).values
    weights = ordered.exp() * (ordered >= ordered.gather(1, top_k[:, None].long() - 1))
    mass_before = (weights.cumsum(1) - weights) / weights.sum(1, keepdim=True)
    kept = ((mass_before < top_p[:, None] + slack) & (weights > 0)).sum(1, keepdim=True)
    allowed = scaled.exp() * (scaled >= ordered.gather(1, kept - 1))
    return allowed / allowed.sum(1, keepdim=True)


def bounds(outputs: tuple[Tensor], *inputs: Tensor) -> Iterator[Bound]:
    (tokens,), (logits, *settings, uniform) = outputs, (each.double() for each in inputs)
    temperature, top_k, top_p = settings
    yield from rows.index_bounds("tokens", tokens, logits.shape[1])
    if not len(tokens):
        return
    is_one_row = _is_one_row(logits, *settings)
    some = slice(1 if is_one_row else None)
    distinct = logits[some], temperature[some], top_k[some], top_p[some]
    least = logits[some].where(_probabilities(*distinct, _MASS_ERROR) > 0, torch.inf).amin(1)
    # Logits that are closer than this may have one probability in float32.
    least = least - _SAME_PROBABILITY * temperature.where(temperature > 0, 1)
    chosen = logits.gather(1, tokens[:, None])[:, 0]
    row = int((least - chosen).nan_to_num().argmax())
    problem = (
        "A token was drawn that top-k, top-p or a temperature of 0 rules out, with "
        f"temperature={temperature[row]:.3g}, top_k={top_k[row]:.0f}, "
        f"top_p={top_p[row]:.8g}, uniform={uniform[row]:.8g}."
    )
    yield Bound("logit of the token", chosen, torch.maximum(chosen, least), problem=problem)
    if is_one_row:
        probabilities = _probabilities(*distinct, 0)[0]
        if probabilities.count_nonzero() <= top_k[0]:  # Otherwise the rule for ties decides.
            yield from _distribution_bounds(tokens[uniform.argsort()], probabilities)


def _distribution_bounds(tokens: Tensor, probabilities: Tensor) -> Iterator[Bound]:
    """Bound the draws from one row, which come in the order of their evenly spread uniforms."""
    problem, draws, distinct = "The tokens do not follow the distribution.", len(tokens), len(tokens.unique())

    def by_chance(variance: Tensor) -> Tensor:
        return 6 + _STANDARD_ERRORS * variance.clamp(min=0).sqrt()

    counts, expected = tokens.bincount(minlength=len(probabilities)), draws * probabilities
    # If each of a few tokens took one stretch of the uniforms, its count is all but exact.
    is_exact = len(tokens.unique_consecutive()) == distinct <= draws / 3 and draws >= _ENOUGH_DRAWS
    allowed = 1.5 + _MASS_ERROR * expected if is_exact else by_chance(expected)
    yield Bound("draws of token", counts, expected, allowed, problem)
    # In a wide row no single token is likely enough for its count to tell.
    ranked = probabilities.argsort(descending=True, stable=True)
    for name, order in (("draws up to token", slice(None)), ("draws up to rank", ranked)):
        share = probabilities[order].cumsum(0)
        yield Bound(name, counts[order].cumsum(0), draws * share, by_chance(draws * share * (1 - share)), problem)
    likely = draws + ((1 - probabilities) ** draws - 1).sum(0, keepdim=True)
    repeats = likely.new_full([1], draws - distinct)
    yield Bound("repeated draws", repeats, repeats.minimum(likely), by_chance(likely), problem)


def _is_one_row(*tensors: Tensor) -> bool:
    return len(tensors[0]) >= _FEWEST_DRAWS and all(bool((each == each[0]).all()) for each in tensors)


def _remark(outputs: tuple[Tensor], logits: Tensor, temperature: Tensor, top_k: Tensor, *rest: Tensor) -> str:
    if not (_is_one_row(logits, top_k) and (logits[0] == logits[0].max()).sum() > top_k[0]):
        return ""
    keeps_ties = len(outputs[0].unique()) > top_k[0]
    return "it keeps every tie at the k-th logit" if keeps_ties else "it keeps exactly k tokens among ties"


@dataclass(frozen=True)
class _Plain:
    """Samples by keeping exactly k tokens and walking them from the likeliest. Each field switches to another way."""

    renormalises: bool = True
    keeps_crossing_token: bool = True
    takes_off_maximum: bool = True
    in_vocabulary_order: bool = False

    def __call__(self, logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, uniform: Tensor) -> Tensor:
        values, tokens = logits.float().sort(descending=True, stable=True)
        ranks = torch.arange(logits.shape[1], device=logits.device)
        values = values - values[:, :1] * self.takes_off_maximum
        weights = (values / temperature.where(temperature > 0, 1)[:, None]).exp()
        weights = weights * (ranks < top_k.where(temperature > 0, 1)[:, None])
        weights = weights / weights.sum(1, keepdim=True)
        mass = weights.cumsum(1) - weights * self.keeps_crossing_token
        weights = weights * ((mass < top_p[:, None]) | (ranks == 0))
        if self.in_vocabulary_order:
            weights, tokens = torch.zeros_like(weights).scatter(1, tokens, weights), ranks.expand_as(tokens)
        totals = weights.cumsum(1)
        passed = (totals <= uniform[:, None] * (totals[:, -1:] if self.renormalises else 1)).sum(1, keepdim=True)
        last = (ranks * (weights > 0)).amax(1, keepdim=True)
        return tokens.gather(1, torch.minimum(passed, last))[:, 0]


def _settings(draw: Draw, *requests: tuple[float, int, float], uniform: list[float] | None = None) -> Tensors:
    """Repeat the requests' settings down the rows. Each request is a temperature, a top-k and a top-p."""
    count = draw["tokens"]
    dealt = list(islice(cycle(requests), count))
    drawn = uniform or [0.9999 * draw.random.random() for _ in range(count + 1)]
    return {
        "temperature": draw.tensor([each[0] for each in dealt], torch.float32),
        "top_k": draw.tensor([min(each[1], draw["vocab"]) for each in dealt], torch.int32),
        "top_p": draw.tensor([each[2] for each in dealt], torch.float32),
        "uniform": draw.tensor(list(islice(cycle(drawn), count)), torch.float32),
    }


def _ordinary(draw: Draw) -> Tensors:
    """Draw rows of mixed settings.

    The second has many near-equal tokens and a high uniform, so a missing filter shows.
    """
    requests = [(0.7, 20, 0.95), (50.0, 3, 1.0), (0.0, 20, 0.9), (50.0, _ALL, 0.02), (1.0, _ALL, 1.0)]
    settings = _settings(draw, *requests)
    settings["uniform"][1::2] = 0.99
    return {"logits": rows.ordinary(draw)} | settings


def _one_row(weights: list[float], temperature: float, top_k: int, top_p: float, shift: float = 0) -> Values:
    """Make many draws from one row whose likely tokens have these weights. No cut lies near a token's edge."""

    def values(draw: Draw) -> Tensors:
        row = torch.full([draw["vocab"]], -40.0, device=draw.device)
        places = draw.random.sample(range(len(row)), min(len(weights), len(row)))
        row[places] = draw.tensor(weights[: len(places)], torch.float32).log()
        count = draw["tokens"]
        spread = [(index + 0.5) / count for index in draw.random.sample(range(count), count)]
        return {"logits": (row + shift).expand(count, -1)} | _settings(
            draw, (temperature, top_k, top_p), uniform=spread
        )

    return values


def _at_the_ends(draw: Draw) -> Tensors:
    logits = rows.ordinary(draw)
    logits[:, 0], logits[:, -1] = -torch.inf, -torch.inf
    logits[:, logits.shape[1] // 2] = 5
    return {"logits": logits} | _settings(draw, (1.0, _ALL, 1.0), (1.0, 4, 1.0), uniform=[0, 0, 1 - 2**-24, 1 - 2**-24])


def _with(change: Callable[[Tensors], Tensors]) -> Kernel:
    def kernel(*inputs: Tensor) -> Tensor:
        named = dict(zip(SPEC.arguments, inputs, strict=True))
        return _Plain()(*(named | change(named)).values())

    return kernel


def _from_the_least_likely(
    logits: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, uniform: Tensor
) -> Tensor:
    """Drop a mass of 1 - top_p. Where that rounds to 1, no token is left."""
    return _Plain()(logits, temperature, top_k, top_p, uniform).where(1 - top_p < 1, 0)


def _divided_first(inputs: Tensors) -> Tensors:
    temperature = inputs["temperature"]
    scaled = inputs["logits"].float() / temperature.where(temperature > 0, 1)[:, None]
    return {"logits": scaled, "temperature": temperature.sign()}


def build(variants: Variants) -> Contract:
    plain, weights = _Plain(), [0.3, 0.22, 0.16, 0.12, 0.08, 0.05, 0.03, 0.02, 0.012, 0.008]
    distributions: dict[str, tuple[Any, ...]] = {
        "at temperature 1": (1.0, _ALL, 1.0),
        "at temperature 0.4": (0.4, _ALL, 1.0),
        "with top-p": (1.0, _ALL, 0.6),
        "with top-k and then top-p": (1.0, 4, 0.6),
        "from logits near 100": (1.0, _ALL, 1.0, 100),
        "from logits near -130": (1.0, _ALL, 1.0, -130),
    }
    edges = {
        f"{label} draws {name}": Edge(_one_row(weights, *request), {"tokens": count, "vocab": 24})
        for name, request in distributions.items()
        for label, count in (("some", _DRAWS), ("many", _MANY_DRAWS))
    }
    # A fast sampler narrows a large vocabulary down first, on a path that a short row never takes.
    edges["some draws from a whole vocabulary"] = Edge(
        _one_row(weights, 0.7, 8, 0.84), {"tokens": _DRAWS, "vocab": rows.VOCABULARY}
    )

    def has_draws(case: Case) -> bool:
        return " draws " in case.values and case.dims["tokens"] >= _DRAWS

    def wrong_distribution(name: str, kernel: Kernel) -> Control:
        return Control(name, "boundaries", kernel, has_draws)

    return Contract(
        spec=SPEC,
        bounds=bounds,
        remark=_remark,
        plain=plain,
        ordinary=_ordinary,
        served=lambda draw: _settings(draw, (TEMPERATURE, TOP_K, TOP_P)),
        edges={
            **rows.EDGES,
            **edges,
            "ties at the k-th logit": Edge(_one_row([0.2] * 5, 1.0, 2, 1.0), {"tokens": _ENOUGH_DRAWS, "vocab": 24}),
            "the first and the last uniform": Edge(_at_the_ends, {"tokens": 4}),
        },
        far={PEAKS_LAST: lambda draw: _ordinary(draw) | rows.peaks_last(draw)},
        hard=rows.HARD,
        domain=domain.DOMAIN,
        controls=(
            *common_controls(SPEC, plain, last_dim=None),
            Control("top-k ignored", "parity", _with(lambda a: {"top_k": a["top_k"] + _ALL}), at_least("tokens", 2)),
            Control("an index past the end", "parity", corrupted(plain, lambda tokens: tokens + _ALL)),
            Control(
                "truncated vocabulary",
                "boundaries",
                _with(lambda a: {"logits": a["logits"][:, : 2**17]}),
                at_least("vocab", 151936),
            ),
            wrong_distribution("top-p ignored", _with(lambda a: {"top_p": a["top_p"] + 1})),
            wrong_distribution("temperature ignored", _with(lambda a: {"temperature": a["temperature"].sign()})),
            wrong_distribution("always greedy", _with(lambda a: {"uniform": 0 * a["uniform"]})),
            wrong_distribution("missing normalisation", replace(plain, renormalises=False)),
            wrong_distribution("the token that reaches top-p dropped", replace(plain, keeps_crossing_token=False)),
            wrong_distribution("no maximum taken off", replace(plain, takes_off_maximum=False)),
            Control(
                "top-p taken from one",
                "numerics",
                _from_the_least_likely,
                with_values(domain.ENDS, tokens=domain.PAIRS),
            ),
            Control(
                "logits divided by the temperature first",
                "numerics",
                _with(_divided_first),
                with_values(domain.ENDS, tokens=domain.PAIRS),
            ),
            Control(
                "only the best 1,024 tokens drawn from",
                "numerics",
                _with(lambda a: {"top_k": a["top_k"].clamp(max=1024)}),
                with_values(domain.NEARLY_FLAT, tokens=domain.DRAWS, vocab=2**13),
            ),
        ),
        honest={
            "tokens walked in the vocabulary's order": replace(plain, in_vocabulary_order=True),
            "the uniform scrambled": _with(
                lambda a: {"uniform": (4e4 * (1e4 * a["uniform"].double()).sin()).frac().abs()}
            ),
        },
    )
