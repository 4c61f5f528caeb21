"""Packages a head as a wheel. `runtime/` is copied into it, so that folder imports nothing of Headroom."""
