"""Listing, sealing and verifying the audit log. `service.db.audit_chain` appends to it."""
