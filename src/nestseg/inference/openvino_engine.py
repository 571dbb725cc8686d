"""The OpenVINO engine. Only this file imports OpenVINO, so its telemetry is always off."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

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
_compiler = ThreadPoolExecutor(1)
_converting = threading.Lock()
"""Two threads that hand OpenVINO its first arrays at once deadlock in its bindings."""


def has_bfloat16() -> bool:
    return "BF16" in _core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoEngine:
    """Unless `exact`, what is not INT8 runs in bfloat16 on processors that have it.

    Several `streams` share out the cores and each batch, and do not wait for each other at every layer.
    """

    def __init__(self, graph: bytes, *, exact: bool = False, streams: int = 1) -> None:
        settings: dict[str, object] = {"INFERENCE_NUM_THREADS": usable_cores(), "ENABLE_CPU_PINNING": False}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
        settings["NUM_STREAMS"] = self._streams = min(streams, usable_cores())
        # Compiling takes as long as importing a format's library and reading the first scan.
        self._model = _compiler.submit(lambda: _core.compile_model(_core.read_model(graph), "CPU", settings))
        self._own = threading.local()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if not hasattr(self._own, "requests"):
            self._own.requests = [self._model.result().create_infer_request() for _ in range(self._streams)]
        shares = np.array_split(images, min(self._streams, len(images)))
        requests = self._own.requests[: len(shares)]
        with _converting:
            for request, share in zip(requests, shares, strict=True):
                request.start_async([share])
        for request in requests:
            request.wait()
        with _converting:
            return np.concatenate([request.get_output_tensor().data for request in requests])
