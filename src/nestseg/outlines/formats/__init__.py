"""One module for each tool's outlines, imported on first use."""
