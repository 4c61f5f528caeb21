"""Each module holds one resource's serializers and endpoints. Their docstrings are published in the API's reference."""
