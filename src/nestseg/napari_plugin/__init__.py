"""A napari plugin: a reader, a widget that predicts, and a writer of corrected masks."""
