"""Exporting a network to MindIR or ONNX."""
