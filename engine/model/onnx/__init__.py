"""Writing a model as ONNX, and answering with one."""
