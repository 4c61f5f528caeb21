"""The portal as one Django site: settings, root URLs, site-wide middleware and commands."""
