"""Code that every layer may use: number formats, form parts, CSV, links and the running portal's address."""
