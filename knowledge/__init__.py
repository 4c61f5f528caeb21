"""The knowledge catalog: Markdown articles for kernel authors and reviewers, with their sources."""
