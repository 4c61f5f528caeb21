"""Checks a kernel's results against references and tolerances, and the fidelity of a served model."""
