"""A run and its folder, the training step, optimizers, resuming, and the launcher."""
