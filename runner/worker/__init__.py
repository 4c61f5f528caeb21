"""The runner as a service: the Celery task, and the portal's client."""
