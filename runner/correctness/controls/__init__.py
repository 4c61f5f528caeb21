"""Controls are deliberately broken kernels, which show that the checks can fail. They run in this process."""
