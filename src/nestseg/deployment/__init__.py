"""From a run's network to an ONNX file: traced, quantised and checked."""
