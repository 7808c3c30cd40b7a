"""The models' references in PyTorch: compact functions that take our weights under our names."""
