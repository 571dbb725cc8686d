"""Data, budget and machine in; one `Plan` out."""
