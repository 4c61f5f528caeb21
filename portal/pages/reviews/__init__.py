"""The pages of a review, with their forms and charts."""
