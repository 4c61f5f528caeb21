"""Rows that are derived from others need the real models and code, so no migration can make them."""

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
    if sender.label == "reviews":  # Once will do.
        executor = MigrationExecutor(connection)
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            migrated.send(sender)
