"""Posting events to a webhook, with the audit log as the outbox."""
