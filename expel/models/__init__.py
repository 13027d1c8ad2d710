"""Chat models and embedders, with the journal and the budget that every call passes."""
