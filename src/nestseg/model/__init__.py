"""The stored model, and the preprocessing that training, prediction and exported files share."""
