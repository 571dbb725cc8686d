"""Segmenting and measuring what is larger than memory, block by block."""
