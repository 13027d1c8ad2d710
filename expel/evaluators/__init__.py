"""Ways to judge an attempt."""
