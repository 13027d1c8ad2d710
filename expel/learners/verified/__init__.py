"""Our own learner: it finds why the agent fails, and keeps the fixes that were seen to work."""
