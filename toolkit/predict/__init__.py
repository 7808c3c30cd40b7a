"""What every model's `load` and predict.py share. Nothing here imports MindSpore until a network needs it."""
