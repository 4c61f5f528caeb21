from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "portal.notifications"

    def ready(self) -> None:
        from portal.notifications import inbox, mail, webhooks
        from portal.people.invitations import invited
        from portal.workflow.events import event_recorded

        event_recorded.connect(inbox.notify)
        event_recorded.connect(webhooks.queue_event)
        invited.connect(mail.queue_invitation)
