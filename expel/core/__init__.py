"""Records, protocols and errors that every other part shares. No I/O."""
