"""The parts that the scripts are built from."""
