"""Full-text search over rejections, reviews, comments and articles."""
