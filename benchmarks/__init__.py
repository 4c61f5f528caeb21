"""Benchmarks of Headroom and its kernels. Each reports a ratio to a peer, an alternative measured in the same run."""
