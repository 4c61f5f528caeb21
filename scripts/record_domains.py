"""Writes each operator's `domain.json` from its contract, for the portal, which does not import torch.

Run `python -m scripts.record_domains` after changing a contract's domain.
"""

import json

from kernels import operators

FILE = "domain.json"


def described(operator: str) -> str:
    domain = operators.contract(operator).domain
    facts = {"inputs": domain.inputs, "scalars": domain.scalars, "distributions": list(domain.distributions)}
    return json.dumps(facts, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    for name in operators.names():
        (operators.folder(name) / FILE).write_text(described(name), encoding="utf-8")
