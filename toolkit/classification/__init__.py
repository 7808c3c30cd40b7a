"""Image classification: class folders and CIFAR's files, crops, the linear probe and the confusion matrix."""

from .confusion import ConfusionMatrix
from .crops import centre_crop, random_crop, random_shift
from .image_sets import ImageSet, held_out_images, training_images
from .labelled import ClassifiedImages, find_classified_data, find_scored_classes
from .probe import cross_entropy, fit_probe
