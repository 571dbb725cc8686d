"""The local page of `nestseg view` and `nestseg label`."""
