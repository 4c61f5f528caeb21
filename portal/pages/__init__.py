"""The HTML pages: views, forms, template tags and URLs. They call the same services as the API."""
