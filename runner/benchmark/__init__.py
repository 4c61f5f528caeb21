"""Times operators in isolation, and requests that an engine serves."""
