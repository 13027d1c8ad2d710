"""What an attempt is told: the insights and the examples that fit its task."""
