"""Task files, and the demo's data."""
