"""Fault and load tests of a real portal, its servers and many runners, with a fake ladder that costs nothing."""
