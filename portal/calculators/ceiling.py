"""Computes the ceiling on a gain, and the share or speedup that it would take to clear a margin."""

from dataclasses import dataclass

from runner.results.ceiling import ceiling


@dataclass(frozen=True)
class Ceiling:
    share: float
    speedup: float
    margin: float

    @property
    def gain(self) -> float:
        return ceiling(self.share, self.speedup)

    @property
    def limit(self) -> float:
        """The gain if the operator took no time."""
        return 1 / (1 - self.share)

    @property
    def clears(self) -> bool:
        return self.gain > 1 + self.margin + 1e-12  # Rounding must not lift a tie over the margin.

    @property
    def must_save(self) -> float:
        """The fraction of the step's time that must be saved to clear the margin."""
        return self.margin / (1 + self.margin)

    @property
    def speedup_needed(self) -> float | None:
        """The speedup that clears the margin at this share, or None if no speedup is enough."""
        return self.share / (self.share - self.must_save) if self.share > self.must_save else None

    @property
    def share_needed(self) -> float | None:
        """The share that clears the margin at this speedup, or None if no share is enough."""
        saved = 1 - 1 / self.speedup
        return self.must_save / saved if saved > self.must_save else None
