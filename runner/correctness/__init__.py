"""Cases, references and tolerances, and the fidelity of a served model."""
