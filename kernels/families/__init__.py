"""Holds the code that several operators share. `checklist` and the modules that end in `_spec` need no torch."""
