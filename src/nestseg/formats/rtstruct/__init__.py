"""DICOM structure sets: contours in millimetres. A slice's position is its first pixel's centre."""
