"""The learners, and the workspace that each is given."""
