"""Medical image segmentation in minutes, on an ordinary computer."""
