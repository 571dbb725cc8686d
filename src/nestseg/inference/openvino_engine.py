"""The OpenVINO engine. Only this file imports OpenVINO, so its telemetry is always off."""

import sys
import threading

import numpy as np

from nestseg.inference.engine import usable_cores

CONVERTER = "openvino.tools.ovc"

# The converter reports to its makers when it is imported, and OpenVINO does without it where it is missing.
sys.modules.setdefault(CONVERTER, None)  # type: ignore[arg-type]
try:
    import openvino
finally:
    if sys.modules[CONVERTER] is None:
        del sys.modules[CONVERTER]

_core = openvino.Core()


def has_bfloat16() -> bool:
    return "BF16" in _core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoEngine:
    """Unless `exact`, what is not INT8 runs in bfloat16 on processors that have it."""

    def __init__(self, graph: bytes, *, exact: bool = False) -> None:
        settings: dict[str, object] = {"INFERENCE_NUM_THREADS": usable_cores(), "ENABLE_CPU_PINNING": False}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
        self._request = _core.compile_model(_core.read_model(graph), "CPU", settings).create_infer_request()
        self._turn = threading.Lock()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        with self._turn:
            return self._request.infer([images])[0]
