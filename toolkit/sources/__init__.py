"""Where weights come from: URLs, published weights, and the files that the zoo ships."""

from .shipped import default_weights, own_shipped
