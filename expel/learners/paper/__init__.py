"""The ExpeL paper's learner: a model reads the attempts, and votes on the insights."""
