"""Jobs of real processes, on loopback or between network namespaces made here."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import regression
from helpers import (
    REGRESSION,
    Background,
    alive,
    assert_close_runs,
    assert_same_run,
    rank_table,
    read_metrics,
    run_script,
    saved_step,
    wait_until,
    words,
)
from mszoo.common.distributed import messages
from mszoo.common.distributed.reduce import FusedSum
from mszoo.toolkit.weights.format import load_checkpoint

RECIPE = words("--num_steps", 100, "--global_batch_size", 16, "--ema", 0.9, "--clip", 2)


def job(folder, *options, prefix=(), mode="pynative", **faults):
    options = [*options, "--mode", mode]
    command = [*prefix, sys.executable, REGRESSION, *RECIPE, "--run_distribute", "--output", folder, *options]
    environ = os.environ | {f"FAULT_{name}": str(value) for name, value in faults.items()}
    return Background(folder.with_suffix(".log"), *command, env=environ)


def refusal(capsys, *options):
    """Return what a refused run prints."""
    with pytest.raises(SystemExit) as stop:
        regression.main(words(*options))
    assert stop.value.code == 2
    return capsys.readouterr().err


def listening(processes):
    return {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_rank")
    regression.main(words(*RECIPE, "--mode", "pynative", "--output", folder))
    return folder


@pytest.mark.long
def test_two_jobs_at_once_each_take_the_steps_of_one_rank(tmp_path, one_rank):
    with job(tmp_path / "a b 中", SLOW=0.02) as first, job(tmp_path / "b", "--accumulate", 2, mode="graph") as second:
        first.wait_for("step 4/")
        assert listening(first.descendants()) == {"127.0.0.1"}
        assert (first.wait(), second.wait()) == (0, 0), first.text + second.text
    assert_close_runs(tmp_path / "a b 中", one_rank, atol=1e-5)
    assert_close_runs(tmp_path / "b", one_rank, atol=1e-5)
    assert "global batch 16 (8 per device x 2 ranks x 1 micro-batch), peak lr 0.1" in first.text
    assert read_metrics(tmp_path / "b")[-1]["count"] == regression.HELD_OUT
    ends = [
        re.findall(r"at the end \(checksum (\w+)", (tmp_path / f"b/ranks/rank_{r}.log").read_text()) for r in (0, 1)
    ]
    assert len(ends[0]) == 1 and ends[0] == ends[1]


@pytest.mark.slow
def test_stopped_killed_and_restarted_it_equals_the_unbroken_job(tmp_path):
    run, options = tmp_path / "run", ["--batch_norm", "--resume"]
    with job(tmp_path / "unbroken", *options) as unbroken, job(run, *options, SLOW=0.05) as stopped:
        stopped.wait_for("step 12/")
        processes = stopped.descendants()
        os.killpg(stopped.process.pid, signal.SIGHUP)  # as a terminal does when it closes
        assert (stopped.wait(), unbroken.wait()) == (129, 0), stopped.text
    assert not alive(processes)
    for rank in (0, 1):
        assert f"saved at step {saved_step(run / 'last.ckpt')};" in (run / f"ranks/rank_{rank}.log").read_text()

    with job(run, *options, SLOW=0.05) as orphaned:
        orphaned.wait_for("step 44/")
        processes = orphaned.descendants()
        orphaned.process.kill()
        wait_until(lambda: not alive(processes), 10)

    with job(run, *options, "--max_restarts", 1, SLOW=0.05) as restarted:
        restarted.wait_for("step 64/")
        restarted.rank(1).kill()
        assert restarted.wait() == 0, restarted.text
    assert "rank 1 was killed by SIGKILL" in restarted.text and "restarting" in restarted.text
    assert_same_run(run, tmp_path / "unbroken")


@pytest.mark.long
def test_a_job_outlives_a_suspension_stops_on_sigterm_and_resumes_on_one_rank(tmp_path, one_rank):
    with job(tmp_path / "run", "--max_restarts", 3, "--sync_freq", 3, SLOW=0.1) as stopped:
        stopped.wait_for("step 12/")
        processes = [stopped.process, *stopped.descendants()]  # Slurm signals them all
        for signum, pause in ((signal.SIGSTOP, 120), (signal.SIGCONT, 0)):
            for process in processes:
                process.send_signal(signum)
            time.sleep(pause)
        stopped.wait_for("step 64/")
        for process in processes:
            process.terminate()
        assert stopped.wait() == 143, stopped.text
    assert "restarting" not in stopped.text
    assert 64 <= saved_step(tmp_path / "run/last.ckpt") < 100
    regression.main(words("--resume", "--output", tmp_path / "run"))
    assert_close_runs(tmp_path / "run", one_rank, atol=1e-5)


@pytest.mark.slow
def test_an_overflow_skips_on_all_ranks_and_a_crash_ends_the_job(tmp_path):
    options = ["--amp_level", "O2", "--kernels", "stock", "--init_loss_scale", 8, "--num_workers", 0]
    with job(tmp_path / "run", *options, mode="graph", OVERFLOW=25, CRASH=33, SLOW=0.05) as crashed:
        crashed.wait_for("step 12/")
        processes = crashed.descendants()
        assert crashed.wait(timeout=60) == 1
    assert "rank 1 failed" in crashed.text and "caught fire" in crashed.text
    assert not alive(processes)
    state = load_checkpoint(tmp_path / "run/last.ckpt").arrays  # rank 0's, though rank 1 overflowed
    assert (state["optimizer/count"], state["loss_scale/value"]) == (29, 4)


@pytest.mark.slow
def test_a_bad_file_on_one_rank_is_named_and_the_steps_before_it_are_kept(tmp_path):
    with job(tmp_path / "run", "--max_restarts", 3, "--sync_freq", 4, BAD_FILE=4 + 8 * 17 + 1) as failed:
        assert failed.wait() == 2, failed.text
    assert "rank 1 failed" in failed.text and "points/0017.csv is cut short" in failed.text
    # The file of step 18 is read after step 10, two rounds ahead, and the round after that ends at 12.
    assert saved_step(tmp_path / "run/last.ckpt") == 12 and "restarting" not in failed.text


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


MINDCLUSTER_JOBS = {  # ranks in each pod that has devices, and each pod's MS_ROLE, MS_NODE_RANK and NPU_POD
    "two pods": (1, [("MS_SCHED", 0, "true"), ("MS_WORKER", 1, "true")]),
    "one pod": (2, [("MS_SCHED", 0, "true")]),
    "one device": (1, [("MS_SCHED", 0, "true")]),
    "a scheduler without devices": (2, [("MS_WORKER", 0, "true"), ("MS_SCHED", 0, "false")]),
    "a scheduler and one device": (1, [("MS_WORKER", 0, "true"), ("MS_SCHED", 0, "false")]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [kind if kind == "two pods" else pytest.param(kind, marks=pytest.mark.long) for kind in MINDCLUSTER_JOBS]
)
def test_the_pods_of_a_mindcluster_job_train_together(tmp_path, one_rank, monkeypatch, kind):
    per_pod, pods = MINDCLUSTER_JOBS[kind]
    size = per_pod * sum(has_devices == "true" for _, _, has_devices in pods)
    common = {"MS_WORKER_NUM": size, "MS_LOCAL_WORKER": per_pod, "MS_SERVER_NUM": 0}
    common |= {"MS_SCHED_HOST": "127.0.0.1", "MS_SCHED_PORT": free_port()}
    with contextlib.ExitStack() as stack:
        started = []
        for number, (role, node_rank, has_devices) in enumerate(pods):
            for name, value in (common | {"MS_ROLE": role, "MS_NODE_RANK": node_rank, "NPU_POD": has_devices}).items():
                monkeypatch.setenv(name, str(value))
            started.append(stack.enter_context(job(tmp_path / f"pod{number}", mode="graph")))
        assert all(pod.wait() == 0 for pod in started), "".join(pod.text for pod in started)
    assert size == 1 or f"all {size} ranks hold the same weights at the end" in started[0].text
    assert_close_runs(tmp_path / "pod0", one_rank, atol=1e-5)


@pytest.mark.long
def test_it_joins_a_job_that_msrun_started(tmp_path, one_rank):
    port = free_port()
    msrun = ["msrun", "--worker_num=2", "--local_worker_num=2", f"--master_port={port}", "--join=True"]
    environ = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with Background(
        tmp_path / "log", *msrun, REGRESSION, *RECIPE, "--run_distribute", env=environ, cwd=tmp_path
    ) as joined:
        assert joined.wait() == 0, joined.text
    (folder,) = (tmp_path / "runs").iterdir()  # neither rank 1 nor the scheduler has made one
    assert_close_runs(folder, one_rank, atol=1e-5)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (json.dumps(rank_table({"127.0.0.1": [0, 1]})), ["--device_num", 8], "you asked for 8 devices, but"),
        (json.dumps(rank_table({"127.0.0.1": [0, 1]})).replace('id": "1"}', 'id": "0"}'), [], "rank_id 0 is repeated"),
        ('{"version": "1.0",\n}', [], "not valid JSON"),
    ],
    ids=["count", "repeat", "json"],
)
def test_a_bad_table_ends_the_launcher_before_it_starts_anything(tmp_path, capsys, table, options, message):
    (tmp_path / "table.json").write_text(table)
    launch = "--run_distribute", "--rank_table", tmp_path / "table.json", "--output", tmp_path / "run"
    (line,) = refusal(capsys, *launch, *options).splitlines()
    assert message in line and not (tmp_path / "run").exists()


def test_ranks_that_would_train_apart_are_refused(capsys, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "8")
    monkeypatch.setattr(os, "_exit", sys.exit)  # which is how a rank leaves
    assert "one of 8 ranks in a distributed job; add --run_distribute" in refusal(capsys)


def test_fused_buffers_return_each_tensor_in_its_shape():
    shapes = [(2, 3), (), (9,), (1, 1), (2, 2)]
    fused = FusedSum(shapes, buffer_values=8)
    fused.all_reduce = ms.ops.Neg()
    arrays = [np.random.default_rng(0).random(shape).astype(np.float32) for shape in shapes]
    for array, total in zip(arrays, fused(tuple(map(ms.Tensor, arrays))), strict=True):
        np.testing.assert_array_equal(total.asnumpy(), -array, strict=True)
    assert fused.buffers == ((0, 2), (2, 3), (3, 5))


@pytest.fixture
def nodes():
    """Two network namespaces, joined by a cable and to nothing else, as {address: command prefix}."""
    names = [f"mszoo-{os.getpid()}-{node}" for node in (0, 1)]

    def ip(line):
        subprocess.run(["ip", *line.split()], check=True, capture_output=True, text=True)

    if not shutil.which("ip"):
        pytest.skip("network namespaces need the `ip` command")
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip(f"netns add {name}")
                stack.callback(ip, f"netns delete {name}")
            ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this machine cannot make network namespaces: {error.stderr.strip()}")
        for node, name in enumerate(names, 1):
            for line in (f"addr add 192.0.2.{node}/24 dev cable", "link set cable up", "link set lo up"):
                ip(f"-n {name} {line}")
        yield {f"192.0.2.{node}": ["ip", "netns", "exec", name] for node, name in enumerate(names, 1)}


@pytest.mark.long
def test_two_nodes_train_together_and_restart_together(tmp_path, nodes, one_rank, monkeypatch):
    """The table alone tells each node who it is. They share no folder, so node 1 resumes over the wire."""
    monkeypatch.setenv("MS_NODE_TIMEOUT", "30")
    (tmp_path / "table.json").write_text(json.dumps(rank_table(dict.fromkeys(nodes, (0,)))))
    options = ["--rank_table", tmp_path / "table.json", "--max_restarts", 1]
    first, second = (job(tmp_path / f"node{n}", *options, prefix=p, SLOW=0.05) for n, p in enumerate(nodes.values()))
    with first, second:
        first.wait_for("step 32/")
        second.rank(1).kill()
        died = time.monotonic()
        first.wait_for("restarting")
        assert time.monotonic() - died < 60
        assert (first.wait(), second.wait()) == (0, 0), first.text + second.text
    assert "rank 1 was killed" in second.text and "lost contact with rank 1" in first.text
    assert_close_runs(tmp_path / "node0", one_rank, atol=1e-5)
    assert [path.name for path in (tmp_path / "node1").iterdir()] == ["ranks"]


@pytest.mark.parametrize(
    ("at_start", "seconds"),
    [
        ({}, "7200"),
        ({"HCCL_CONNECT_TIMEOUT": "600"}, "600"),
        ({"HCCL_CONNECT_TIMEOUT": "600", "MS_ROLE": "MS_WORKER", "MSZOO_LAUNCHED": "1"}, "600"),
        ({"HCCL_CONNECT_TIMEOUT": "600", "MS_ROLE": "MS_WORKER", "MS_LOCAL_WORKER": "8"}, "600"),
        ({"HCCL_CONNECT_TIMEOUT": "600", "MS_ROLE": "MS_WORKER"}, "7200"),
        ({"HCCL_CONNECT_TIMEOUT": "601", "MS_ROLE": "MS_WORKER"}, "601"),
    ],
    ids=["unset", "given", "our rank", "pod", "msrun's own", "given to msrun"],
)
def test_the_users_time_out_is_kept_and_mindspores_is_replaced(at_start, seconds):
    code = (
        "import os; os.environ.setdefault('HCCL_CONNECT_TIMEOUT', '600')\n"  # as the slow import of MindSpore does
        "from mszoo.common.distributed.ranks import time_outs; print(time_outs()['HCCL_CONNECT_TIMEOUT'])"
    )
    environ = {name: value for name, value in os.environ.items() if name != "HCCL_CONNECT_TIMEOUT"}
    assert run_script("-c", code, env=environ | at_start).stdout.strip() == seconds


plain_values = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
numpy_values = hnp.arrays(
    hnp.floating_dtypes() | hnp.integer_dtypes(), hnp.array_shapes(min_dims=0, min_side=0, max_side=3)
)
values = st.recursive(
    plain_values | numpy_values | st.builds(np.float32, st.integers(0, 9)),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=8,
)


@given(values)
def test_a_message_between_ranks_arrives_with_its_types(value):
    assert repr(messages.decode(messages.encode(value) + bytes(7))) == repr(value)
