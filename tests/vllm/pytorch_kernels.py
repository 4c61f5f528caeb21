"""PyTorch in a kernel's place, to see what a seat does round it."""

from benchmarks.corpus.edits import example

ROUTERS = """
def moe_router(logits, k, renormalize):
    weights, experts = logits.float().softmax(1).topk(k)
    return weights / weights.sum(1, keepdim=True) if renormalize else weights, experts

def moe_grouped_router(logits, bias, k, top_groups, renormalize, scale):
    scores = logits.float().sigmoid()
    places = (scores + bias).topk(2).values.sum(2).argsort(descending=True).argsort()
    experts = (scores + bias).where(places[..., None] < top_groups, -1e9).flatten(1).topk(k).indices
    weights = scores.flatten(1).gather(1, experts)
    return scale * (weights / weights.sum(1, keepdim=True) if renormalize else weights), experts.int()
"""


def stand_in(operator, code, **promises):
    """The files of a kernel for a CPU, whose entry is the function in `code` that has the operator's name."""
    manifest = example("rms_norm/c").manifest
    envelope = manifest.envelope.model_copy(update={"dtypes": ("float32", "bfloat16"), "layouts": ("rows",)} | promises)
    manifest = manifest.model_copy(
        update={"operator": operator, "entry": f"kernel.py:{operator.replace('+', '_')}", "envelope": envelope}
    )
    return {"kernel.toml": manifest.to_toml(), "kernel.py": code}
