"""The life of a trajectory: it is gathered or recorded, judged, and perhaps withdrawn."""
