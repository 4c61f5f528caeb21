"""The collective that splits the sum over all ranks among them."""
