from nestseg.datasets.masks.by_value import BINARY_VALUES as BINARY_VALUES
