"""Where weights come from: URLs, and the files that the zoo ships."""

from .download import discarding_damaged_download
from .header import Header, model_folder, read_settings, wrong_model
from .shipped import default_weights, own_shipped

__all__ = [
    "Header",
    "default_weights",
    "discarding_damaged_download",
    "model_folder",
    "own_shipped",
    "read_settings",
    "wrong_model",
]
