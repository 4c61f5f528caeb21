"""The arithmetic of the calculators: ceiling, roofline, fusion and model size."""
