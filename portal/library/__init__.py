"""Checks the knowledge catalog when the portal starts, and exports it as a folder for coding agents."""
