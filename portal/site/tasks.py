from celery import shared_task

from portal.site import presence
from portal.site.forms import kept, once


@shared_task
def sweep_jobs() -> None:
    presence.sweep()


@shared_task
def remove_expired_forms() -> None:
    once.remove_expired()
    kept.remove_expired()
