"""Exporting a network to MindIR or ONNX."""

from .network import Interface, example_images, export_network
from .onnx_forms import Forms, onnx_function
