"""Where weights come from: URLs, published weights, and the files that the zoo ships."""

from .header import Header, read_settings, wrong_model
from .shipped import default_weights, own_shipped
