"""Files of weights: our checkpoints, other people's weights, and exports."""
