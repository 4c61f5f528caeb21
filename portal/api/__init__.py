"""The JSON API under /api/v1/, and the runners' endpoints. It calls the same services as the pages."""
