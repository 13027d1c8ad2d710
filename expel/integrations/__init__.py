"""Guidance for each agent framework, which only its own module imports, and the hook for coding agents."""
