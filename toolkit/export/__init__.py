"""Exporting a network to MindIR or ONNX."""

from .network import Interface, example_pictures, export_network
from .onnx_forms import Forms, form

__all__ = ["Forms", "Interface", "example_pictures", "export_network", "form"]
