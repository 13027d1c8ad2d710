"""Within one task: the trial loop, and what turns a failure into words."""
