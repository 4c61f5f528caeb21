"""The author's own figures, shown beside ours. Nothing that decides a review reads them."""
