"""The local page of `nestseg view`."""
