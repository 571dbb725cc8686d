"""The steps of `compare`: its grid, its cases and its runs."""
