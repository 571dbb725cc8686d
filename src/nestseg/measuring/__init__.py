"""The size, shape and intensity of the objects in a mask, and the tables that hold them."""
