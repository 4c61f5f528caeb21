"""The search page and the list of rejections."""
