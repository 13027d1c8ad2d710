"""Credentials and personal data."""
