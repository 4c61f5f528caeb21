from importlib import import_module

from django.apps import AppConfig


class BundlesConfig(AppConfig):
    name = "portal.bundles"

    def ready(self) -> None:
        import_module(f"{self.name}.addresses")
