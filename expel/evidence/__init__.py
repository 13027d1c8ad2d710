"""Whether the guidance helps."""
