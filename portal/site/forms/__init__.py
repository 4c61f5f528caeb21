"""What holds for every form that a page posts: it takes effect once, and a lapsed sign-in loses none of it."""
