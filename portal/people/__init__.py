"""Accounts and their access: roles, invitations, single sign-on, personal tokens and rate limits."""
