"""Files to `Scan` and back."""
