"""From strokes to a model: the logic behind `nestseg label`."""
