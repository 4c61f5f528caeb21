"""Notifies people and programs of events: in the portal, by e-mail and by webhook."""
