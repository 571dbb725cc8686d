from nestseg.metrics.tolerances import Tolerances as Yardstick  # noqa: F401  # TRANSITION
