"""The ONNX Runtime engine. Only this file imports ONNX Runtime, so its telemetry is always off."""

import os
from copy import copy
from pathlib import Path

import numpy as np

from nestseg.inference.engine import INPUT, usable_cores

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library loads

import onnxruntime

onnxruntime.disable_telemetry_events()  # for the Windows builds that ignore the variable

ONLY_FATAL = 4


class OnnxRuntimeEngine:
    def __init__(self, graph: bytes | Path) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = ONLY_FATAL  # errors are raised as well
        options.intra_op_num_threads = usable_cores()
        # Threads that spin between batches would take the cores from reading and writing.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._graph, self._options = graph, options

    def shared_by(self, callers: int) -> "OnnxRuntimeEngine":
        """For threads that call it at once. With cores of their own, none waits for another at each layer."""
        self._options.intra_op_num_threads, shared = max(usable_cores() // callers, 1), copy(self)
        shared.session = onnxruntime.InferenceSession(
            self._graph, self._options, self.session.get_providers()
        )
        return shared

    @property
    def metadata(self) -> dict[str, str]:
        return self.session.get_modelmeta().custom_metadata_map

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.every_output(images)[0]

    def every_output(self, images: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, {INPUT: images})
