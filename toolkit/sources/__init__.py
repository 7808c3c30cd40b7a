"""Where weights come from: URLs, and the files that the zoo ships."""

from .header import Header, read_settings, wrong_model
from .hub import hub_file, is_hub_name
from .shipped import default_weights, own_shipped
