"""Lessons from the transcripts of a coding agent, which have corrections and errors in place of verdicts."""
