"""The pages of operators, hardware and models, the reading list and the matrix of controls."""
