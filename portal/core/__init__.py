"""Code that every layer may use, and that knows nothing of reviews: formats, forms, links and the running portal."""
