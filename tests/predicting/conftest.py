from inference.conftest import model, out, pictures

__all__ = ["model", "out", "pictures"]
