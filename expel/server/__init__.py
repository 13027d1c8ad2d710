"""The pages of `expel serve`."""
