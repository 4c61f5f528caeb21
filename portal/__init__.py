"""The Django project. It never imports torch and never runs submitted code."""

__version__ = "0.1.0"
