"""Tells the apps to fill in derived rows after an upgrade.

A migration cannot, since that takes the real models and code.
"""

from typing import Any

from django.apps import AppConfig
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import post_migrate
from django.dispatch import Signal, receiver

migrated = Signal()
"""Sent after each `migrate` that leaves the schema current. Receivers add what is missing, and can be interrupted."""


@receiver(post_migrate)
def announce(sender: AppConfig, **kwargs: Any) -> None:
    if sender.label == "auth":  # Django sends post_migrate for every app, and one of them is enough.
        executor = MigrationExecutor(connection)
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            migrated.send(sender)
