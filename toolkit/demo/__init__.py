"""The photographs and the text from which demo data is made."""

from .lettering import paint, photos_without_text, random_font, random_word
from .photos import HELD_OUT_PHOTOS, TRAINING_PHOTOS, background, demo_folder, photo
