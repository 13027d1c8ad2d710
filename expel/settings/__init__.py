"""Settings, and the parts that they name. Only this package knows a concrete model or store."""
