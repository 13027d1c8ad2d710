"""Providers' and agents' message formats, read into steps, and steps written out for a model."""
