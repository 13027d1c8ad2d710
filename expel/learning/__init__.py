"""Across tasks: gather experience, extract insights from it, recall both for a new task."""
