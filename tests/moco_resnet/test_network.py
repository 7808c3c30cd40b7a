"""Both methods against numbers from the authors' code, shuffled batch norm, the queue, and other people's weights."""

import dataclasses
import re

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import assert_within, nchw, reference_case, save_as_model_zoo, save_npz
from mszoo.common.distributed.ranks import Ranks
from mszoo.common.errors import UserError
from mszoo.moco_resnet.src.importers import import_weights
from mszoo.moco_resnet.src.loss import MoCoLoss, ThreeViewContrast
from mszoo.moco_resnet.src.network import Architecture, Encoder, MoCo
from mszoo.moco_resnet.src.shuffle import key_order
from mszoo.moco_resnet.src.weights import load_network, load_pre_trained
from mszoo.toolkit.nn.norms import BatchNorm
from mszoo.toolkit.nn.parameters import count_parameters, named_parameters, to_arrays
from mszoo.toolkit.options.training import TrainOptions
from mszoo.toolkit.training.optimizers import SGD
from mszoo.toolkit.training.train_step import TrainStep
from mszoo.toolkit.weights.readers import read_weights

SMALL = Architecture(width=2, low_dims=4)


def views(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, 2, 3, 16, 16)).astype(np.float32)


def test_three_compiled_steps_match_the_authors(shared, tmp_path, kernels):
    case, weights, arrays = reference_case("moco_v2")
    tolerance, path = case["tolerance"], save_npz(tmp_path / "a.npz", {f"module.{k}": v for k, v in weights.items()})
    network = MoCo(import_weights(read_weights(path), path).architecture, bn_splits=1, queue_length=16)
    load_pre_trained(network, str(path))
    assert count_parameters(network) == case["parameter_count"]
    own = named_parameters(network)
    start, trained = to_arrays(own), [name for name in own if own[name].requires_grad]
    loss = MoCoLoss(network, 0.2, 0.7, False, 8, Ranks()).set_train(True)
    step = TrainStep(loss, SGD(network.trainable_params(), 0.7, 0.05), TrainOptions(), 1)
    call = ms.jit(step.construct) if kernels == "native" else step

    for number in range(3):
        batch = np.stack([arrays[f"{side}_views"][number] for side in ("query", "key")], 1).transpose(0, 1, 4, 2, 3)
        result = call(ms.Tensor(0.003, ms.float32), ms.ops.zeros(1), ms.Tensor(batch.copy())).asnumpy()
        now = to_arrays(own)
        assert_within(result[0], arrays["loss"][number], tolerance["loss"])
        assert result[1] == (arrays["logits"][number].argmax(axis=1) == 0).mean()
        assert_within(now["queue"].T, arrays["queue"][number], tolerance["queue"])
        assert now["queue_pointer"] == arrays["queue_ptr"][number]
        for side, prefix in (("query", ""), ("key", "key.")):
            for kind, origin in (("norms", 0), ("change_norms", 1)):
                norms = [np.linalg.norm(now[prefix + n] - origin * start[prefix + n].astype(float)) for n in trained]
                assert_within(norms, arrays[f"{side}_{kind}"][number], tolerance[f"{side}_{kind}"])


def test_avas_loss_and_gradients_match_the_authors(shared):
    case, _, arrays = reference_case("ava_loss")
    loss, grads = ms.value_and_grad(ThreeViewContrast(0.1), (0, 1, 2))(*(ms.Tensor(arrays[name]) for name in "xyz"))
    for name, value in zip(("loss", "grad_x", "grad_y", "grad_z"), (loss, *grads), strict=True):
        assert_within(value.asnumpy(), arrays[name], case["tolerance"][name])


def test_split_batch_norm_is_a_batch_norm_for_each_group(kernels):
    x = np.random.default_rng(0).normal(np.arange(6).reshape(6, 1, 1, 1), 2, (6, 4, 3, 3)).astype(np.float32)
    norm = BatchNorm(4, 1e-5, splits=3).set_train(True)
    actual = norm(ms.Tensor(x)).asnumpy()
    for group in range(3):
        part = x[group::3]
        expected = (part - part.mean((0, 2, 3), keepdims=True)) / np.sqrt(part.var((0, 2, 3), keepdims=True) + 1e-5)
        np.testing.assert_allclose(actual[group::3], expected, atol=1e-5)
    mean = 0.1 * x.mean((0, 2, 3), keepdims=True)
    variance = 0.9 + 0.1 * np.mean([x[g::3].var((0, 2, 3), keepdims=True, ddof=1) for g in range(3)], axis=0)
    np.testing.assert_allclose(norm.set_train(False)(ms.Tensor(x)).asnumpy(), (x - mean) / np.sqrt(variance), atol=1e-4)


def test_a_query_and_its_key_are_normalised_in_different_groups():
    """Seen from outside: which other images of the batch change sample 0's query, and which its key."""
    network = MoCo(SMALL, bn_splits=4, queue_length=8)
    loss, images = MoCoLoss(network, 0.2, 1, False, 8, Ranks()).set_train(True), views(8)[:, 0]

    def company(encode):
        changed = [np.where(np.arange(8).reshape(8, 1, 1, 1) == n, 255 - images, images) for n in range(8)]
        plain, *others = (encode(ms.Tensor(batch)).asnumpy()[1] for batch in (images, *changed))
        return {n for n, other in enumerate(others) if not np.array_equal(plain, other)}

    with_query, with_key = company(network), company(loss.keys_of_all_ranks)
    assert len(with_query) == len(with_key) == 2 and with_query & with_key == {1}


@given(st.integers(2, 6), st.integers(1, 8), st.integers(1, 8))
def test_no_key_group_is_a_query_group_on_any_number_of_ranks(group_size, splits, ranks):
    order, places = key_order(group_size * splits, splits, ranks), np.arange(group_size * splits * ranks)
    assert sorted(order) == list(places)
    group_of = places // (group_size * splits) * splits + places % splits
    groups = [{frozenset(samples[group_of == group]) for group in set(group_of)} for samples in (places, order)]
    assert groups[0].isdisjoint(groups[1]) or splits * ranks == 1


@pytest.mark.parametrize(("length", "symmetric"), [(7, False), (3, False), (13, True)])
def test_a_queue_of_any_length_holds_the_newest_keys(length, symmetric):
    network = MoCo(SMALL, bn_splits=2, queue_length=length)
    temperature = 0.8  # a lower one can make the loss too small for float32 to resolve
    loss = MoCoLoss(network, temperature, 1, symmetric, 4, Ranks()).set_train(True)
    ring, count = network.queue.asnumpy().copy(), 0
    for seed in range(3):
        batch, expected, old = views(4, seed), 0, ring.copy()
        for query, key in ((1, 0), (0, 1))[not symmetric :]:
            queries, keys = (
                network(ms.Tensor(batch[:, query])).asnumpy(),
                loss.keys_of_all_ranks(ms.Tensor(batch[:, key])).asnumpy(),
            )
            logits = np.column_stack([(queries * keys).sum(axis=1), queries @ old.T]) / temperature
            expected += (np.log(np.exp(logits).sum(axis=1)) - logits[:, 0]).mean()
            for row in keys:
                ring[count % length], count = row, count + 1
        assert float(loss(ms.Tensor(batch))[0]) == pytest.approx(expected, rel=1e-4)
        np.testing.assert_allclose(network.queue.asnumpy(), ring, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "count"), [({}, 11_234_496), ({"backbone": "resnet50", "use_MLP": True}, 27_958_976)]
)
def test_sizes(settings, count):
    assert count_parameters(Encoder(Architecture(**settings))) == count


def test_a_released_file_with_only_the_query_encoder_starts_both(shared, tmp_path):
    weights = {name: array for name, array in reference_case("moco_v2")[1].items() if name.startswith("encoder_q")}
    encoder = load_network(save_npz(tmp_path / "a.npz", weights))
    network = MoCo(encoder.architecture, bn_splits=2, queue_length=5)
    load_pre_trained(network, str(tmp_path / "a.npz"))
    for each in (encoder, network, network.key):
        np.testing.assert_array_equal(each.head[2].weight.asnumpy(), weights["encoder_q.fc.2.weight"])
    del weights["encoder_q.layer3.1.conv2.weight"]
    with pytest.raises(UserError, match=r"missing: backbone\.layer3\.1\.conv2\.weight"):
        load_network(save_npz(tmp_path / "b.npz", weights))


def test_the_cifar_notebooks_names(tmp_path):
    arrays, theirs = to_arrays(named_parameters(Encoder(SMALL))), {}
    for name, array in arrays.items():
        name = re.sub(r"^backbone\.layer(\d)", lambda found: str(int(found[1]) + 2), name)
        name = name.replace("backbone.conv1", "0").replace("backbone.bn1", "1").replace("head.0", "9")
        theirs[f"encoder_q.net.{name}"] = array
    np.testing.assert_equal(to_arrays(named_parameters(load_network(save_npz(tmp_path / "a.npz", theirs)))), arrays)


@pytest.mark.parametrize("use_mlp", [False, True])
def test_avas_checkpoint_brings_its_strides_and_either_head(tmp_path, use_mlp):
    rng, backbone = np.random.default_rng(0), to_arrays(named_parameters(Encoder(SMALL).backbone))
    arrays = {name.replace("downsample", "down_sample_layer"): array for name, array in backbone.items()}
    for layer, size in (("end_point", 4), ("mlp_layer1", 16), ("mlp_layer2", 4)):
        arrays |= {f"{layer}.weight": rng.random((size, 16), np.float32), f"{layer}.bias": rng.random(size, np.float32)}
    encoder = load_network(save_as_model_zoo(tmp_path / "a.ckpt", arrays), use_mlp=use_mlp)
    assert (encoder.architecture.strided_conv, encoder.architecture.pad_after, encoder.architecture.bn_epsilon) == (
        2,
        "all",
        1e-4,
    )
    images = nchw(rng.integers(0, 256, (2, 32, 32, 3)))
    rows = encoder.features(images).asnumpy()
    for layer in ("mlp_layer1", "mlp_layer2") if use_mlp else ("end_point",):
        rows = rows @ arrays[f"{layer}.weight"].T + arrays[f"{layer}.bias"]
    np.testing.assert_allclose(encoder(images).asnumpy(), rows / np.linalg.norm(rows, axis=1, keepdims=True), atol=1e-5)

    network = Encoder(dataclasses.replace(encoder.architecture, use_MLP=use_mlp))
    load_pre_trained(network, str(tmp_path / "a.ckpt"))
    np.testing.assert_array_equal(network.head[-1].weight.asnumpy(), arrays[f"{layer}.weight"])
