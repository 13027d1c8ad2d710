"""The papers' benchmarks: where their files come from, and how they are read."""
