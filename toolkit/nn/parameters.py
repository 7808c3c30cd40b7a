"""Moving weights between a network and NumPy, strictly by name."""

from collections.abc import Mapping

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mszoo.common.errors import UserError, listing

Arrays = dict[str, np.ndarray]


def named_parameters(network: nn.Cell) -> dict[str, Parameter]:
    """Return the parameters by attribute path, since `Parameter.name` changes whenever the network is wrapped."""
    return dict(network.parameters_and_names())


def to_arrays(params: Mapping[str, Parameter]) -> Arrays:
    return {name: param.asnumpy().copy() for name, param in params.items()}


def assign(params: Mapping[str, Parameter], arrays: Arrays, source: object = "the weights") -> None:
    """Set every parameter, or none. MindSpore's own loader matches on suffixes and only warns."""
    faults = {
        "missing": [name for name in params if name not in arrays],
        "left over": [name for name in arrays if name not in params],
        "misshapen": [
            f"{name} is {arrays[name].shape}, not {param.shape}"
            for name, param in params.items()
            if name in arrays and arrays[name].shape != param.shape
        ],
        "not finite": [name for name, array in arrays.items() if not np.isfinite(array).all()],
    }
    if any(faults.values()):
        report = "; ".join(f"{kind}: {listing(names)}" for kind, names in faults.items() if names)
        raise UserError(f"{source} does not fit this network. Tensors {report}")
    for name, param in params.items():
        # In place. set_data gives the parameter new memory, and a compiled step would go on with the old.
        ops.assign(param, Tensor(np.array(arrays[name], order="C"), param.dtype))


def load_into(network: nn.Cell, arrays: Arrays, source: object = "the weights") -> None:
    assign(named_parameters(network), arrays, source)


def count_parameters(network: nn.Cell) -> int:
    return sum(param.size for param in network.trainable_params())
