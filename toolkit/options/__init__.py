"""Options and their parsing from the command line, and the exit status of a script."""

from .command_line import from_keywords, parse
from .device import DeviceOptions
from .evaluation import EvalOptions
from .export import ExportOptions
from .fields import Internal, Rare, given_of, part_of
from .help import start_script
from .resnet import BLOCKS, IMAGENET_MEAN, IMAGENET_STD, Name, ResNetOptions, Stem
from .script import Argv, entry_point, print_scores
from .training import OptimizerName, TrainOptions, TuningOptions
from .values import Flags, split_list, switch
