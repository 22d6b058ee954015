"""Erasing people and old records, retiring versions, and exporting what is held on a person."""
