"""The parts that networks are built from: layers, norms, the ResNet, and their parameters."""
