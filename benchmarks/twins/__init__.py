"""The models in PyTorch, as compact as can be: functions of our weights, by our names."""
