"""Judges a submission rung by rung, and surveys a head. The portal imports `rungs`, so this file imports nothing."""
