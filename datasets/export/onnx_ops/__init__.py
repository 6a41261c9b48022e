"""Small cases for each ONNX op, with ONNX Runtime's results."""
