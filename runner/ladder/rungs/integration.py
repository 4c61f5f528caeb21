"""Serves ragged requests with the kernel in the model, and checks their logits against a float32 reference.

Engines differ in how calls can be observed, so each folder of `runner.ladder.engines` has its own function.
"""

from runner.ladder.rung import RungSpec

RUNG = RungSpec(
    position=1000,
    description="The model really calls it, and keeps its fidelity over long generations and ragged batches.",
    evaluate=None,
    is_timed=True,
    cause="in_the_model",
    article="substituting",
)
