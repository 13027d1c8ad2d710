"""Runs model-written code."""
