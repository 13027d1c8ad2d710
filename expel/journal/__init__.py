"""A call's place in a run, and the one cache of finished calls and attempts."""
