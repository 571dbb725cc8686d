"""One module per file format, each with `read(path, as_mask)`, and `write` where masks are saved in it."""
