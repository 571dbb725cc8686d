"""What the values and the names in masks mean."""
