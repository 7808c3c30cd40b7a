"""Loading weights: ours, RAFT's and GMA's authors', and torchvision's. The file gives the architecture."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from mszoo.common.errors import UserError
from mszoo.common.log import log
from mszoo.toolkit.nn import Arrays
from mszoo.toolkit.sources import default_weights, model_folder
from mszoo.toolkit.weights import (
    Checkpoint,
    Weights,
    for_inference,
    own_weights,
    read_whole,
    rename_batch_norms,
    start_from,
    trained_with,
)

from .attention import CHANNELS
from .config import AttentionOptions
from .network import RAFT, Architecture

MODEL = model_folder(__file__)
_POSITION_TABLES = ("att.rel_height", "att.rel_width")
_FROM_TORCHVISION = (  # to the authors' names
    (r"^feature_encoder\.", "fnet."),
    (r"^context_encoder\.", "cnet."),
    (r"^(.net)\.conv\.", r"\1.conv2."),
    (r"\.convnormrelu\.", ".convnormrelu1."),
    (r"\.convnormrelu(\d)\.0\.", r".conv\1."),
    (r"\.convnormrelu(\d)\.1\.", r".norm\1."),
    (r"\.motion_encoder\.conv(?:(c)orr|(f)low|)(\d?)\.0\.", r".encoder.conv\1\2\3."),
    (r"\.recurrent_block\.convgru(\d)\.conv(.)\.", r".gru.conv\2\1."),
    (r"^mask_predictor\.convrelu\.0\.", "update_block.mask.0."),
    (r"^mask_predictor\.conv\.", "update_block.mask.2."),
)
_FROM_AUTHORS = (
    (r"\.gru\.conv(.)1?\.", r".gru.0.conv\1."),
    (r"\.gru\.conv(.)2\.", r".gru.1.conv\1."),
    (r"\.flow_head\.conv1\.", ".flow_head.0."),
    (r"\.flow_head\.conv2\.", ".flow_head.2."),
    (r"^update_block\.mask\.", "mask."),
    (r"^att\.pos_emb\.(\w+)\.weight", r"att.\1"),
)


def shipped_weights() -> Path:
    return default_weights(MODEL, "layers")


def load_network(path: Path, options: AttentionOptions | None = None) -> RAFT:
    """Return the network that `path` holds, ready for inference."""
    weights, attention = _read(path), (options or AttentionOptions()).attention()
    architecture = weights.architecture
    if attention not in ("content", architecture.attention) and (weights.header or architecture.model_name != "gma"):
        raise UserError(f"{path} holds another network than the --position option says; leave it out")
    if not weights.header and architecture.model_name == "gma":
        architecture = dataclasses.replace(architecture, attention=attention)
    return for_inference(lambda: RAFT(architecture), _fit_attention(weights, architecture, path), path)


def load_pre_trained(network: RAFT, source: str) -> None:
    start_from(network, _fit_attention(_read(Path(source)), network.architecture, source).arrays, source)


def options_of_weights(source: str) -> dict[str, Any]:
    """Return the training options that build the network of a --pre_trained file."""
    architecture = _read(Path(source)).architecture
    options = {name: getattr(architecture, name) for name in ("model_name", "upsample", "num_heads", "correlation")}
    kind = architecture.attention
    return options | {"position_only": kind == "position", "position_and_content": kind == "both"}


def fine_tuning_options(source: str) -> dict[str, Any] | None:
    """Return the options that the finetune preset takes from a whole network's file."""
    return trained_with(_read(Path(source)), "iters")


def our_name(name: str) -> str:
    for pattern, replacement in _FROM_TORCHVISION + _FROM_AUTHORS:
        name = re.sub(pattern, replacement, name)
    return name


def _import_any(file: Checkpoint, source: object) -> Weights[Architecture]:
    return own_weights(file, Architecture, source) if file.header else import_weights(file.arrays, source)


def import_weights(arrays: Arrays, source: object) -> Weights[Architecture]:
    """Bring other people's tensor names to ours, and tell the network from them."""
    # The authors store each shortcut's norm twice, and a table of indices that never changes.
    repeats = re.compile(r"cnet\.layer[23]\.0\.norm3\.|att\.pos_emb\.rel_ind")
    arrays = rename_batch_norms({our_name(name): a for name, a in arrays.items() if not repeats.match(name)})
    if "fnet.conv1.weight" not in arrays:
        raise UserError(f"{source} does not hold a RAFT or GMA network: it has no tensor fnet.conv1.weight")
    upsample = "convex" if "mask.0.weight" in arrays else "bilinear"
    if "att.to_qk.weight" in arrays:
        heads = max(len(arrays["att.to_qk.weight"]) // (2 * CHANNELS), 1)
        return Weights(arrays, Architecture("gma", upsample, num_heads=heads))
    return Weights(arrays, Architecture("raft_small" if "fnet.layer1.0.conv3.weight" in arrays else "raft", upsample))


def _fit_attention(weights: Weights[Architecture], architecture: Architecture, source: object) -> Weights[Architecture]:
    """Drop the position tables if attention goes by content alone, since the authors save them even then."""
    if weights.header:
        return weights
    if architecture.model_name == "gma":
        log.info("%s does not record its attention; by the --position options it is %s", source, architecture.attention)
    unused = _POSITION_TABLES if architecture.attention == "content" else ()
    return Weights({name: array for name, array in weights.arrays.items() if name not in unused}, architecture)


def _read(path: Path) -> Weights[Architecture]:
    return read_whole(path, _import_any, "does not hold a RAFT or GMA network")
