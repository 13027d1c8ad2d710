"""The built-in actors, and what lets a user's function stand beside them."""
