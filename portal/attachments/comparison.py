"""Puts an author's runs from before and after a change side by side."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from portal.attachments.models import Attachment
from portal.attachments.results import THROUGHPUT, TOOLS, Figure, Result
from runner.results.evidence import Table


@dataclass(frozen=True)
class Pair:
    """The figures of a run before the change and of one after it. Either may be missing."""

    title: str
    before: dict[str, Figure]
    after: dict[str, Figure]

    @property
    def gain(self) -> float | None:
        return self._ratio(THROUGHPUT)

    @property
    def table(self) -> Table:
        rows = [
            [name, _shown(self.before.get(name)), _shown(self.after.get(name)), f"{ratio:.3f}×" if ratio else "–"]
            for name in self.before | self.after
            for ratio in [self._ratio(name)]
        ]
        return Table(title="As the author measured it", columns=["Figure", "Before", "After", "Ratio"], rows=rows)

    def _ratio(self, name: str) -> float | None:
        before, after = self.before.get(name), self.after.get(name)
        return after.value / before.value if before and after and before.value else None


def pairs(attachments: Iterable[Attachment]) -> Iterator[Pair]:
    """Pair runs in their order, among those of one tool at one setting, and for lm_eval of the same tasks."""
    groups: dict[object, dict[str, list[Result]]] = {}
    for attachment in attachments:
        for result in attachment.results:
            scores = frozenset(each.name for each in result.figures if result.tool == "lm_eval")
            groups.setdefault((result.tool, result.setting, scores), {}).setdefault(attachment.side, []).append(result)
    for sides in groups.values():
        for both in zip_longest(*(sides.get(side, []) for side in Attachment.Side.values)):
            runs = [each for each in both if each]
            models = " against ".join(dict.fromkeys(each.model for each in runs if each.model))
            title = ", ".join(filter(None, [TOOLS[runs[0].tool], models, runs[0].setting]))
            yield Pair(title, *({figure.name: figure for figure in each.figures} if each else {} for each in both))


def _shown(figure: Figure | None) -> str:
    if figure is None:
        return "–"
    if figure.error is not None:
        return f"{figure.value:,.4f} ± {figure.error:.4f}"
    return f"{figure.value:,.{4 if 0 < abs(figure.value) < 1 else 2}f}".removesuffix(".00")
