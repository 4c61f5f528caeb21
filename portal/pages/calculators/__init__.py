"""The calculators' pages, forms and plots."""
