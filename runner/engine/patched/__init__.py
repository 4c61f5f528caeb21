"""An engine that is built from its repository, with patches applied."""
