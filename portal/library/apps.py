from django.apps import AppConfig
from django.core.checks import register

from knowledge import catalog


class LibraryConfig(AppConfig):
    name = "portal.library"

    def ready(self) -> None:
        from portal.library import checks

        if catalog.folders() == [catalog.ROOT]:
            return
        try:
            catalog.current()
        except catalog.CatalogError as error:
            raise SystemExit("\n  ".join(["The folder in HEADROOM_KNOWLEDGE cannot be loaded:", *error.args])) from None
        register(checks.warnings)
