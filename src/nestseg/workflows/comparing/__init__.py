"""The steps of `compare`: its variants, data, plans, runs and tables."""
