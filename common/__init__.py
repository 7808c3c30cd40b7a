"""What no model owns: the training loop and everything around it."""
