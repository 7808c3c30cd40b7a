"""Rank tables, and the place that each rank is given."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import regression
from helpers import rank_table
from mszoo.common.distributed.rank_table import Server, read_rank_table
from mszoo.common.distributed.ranks import in_job
from mszoo.common.errors import UserError
from mszoo.toolkit.launch.job import Job
from mszoo.toolkit.launch.topology import plan_topology
from mszoo.toolkit.options.training import TrainOptions
from mszoo.toolkit.training.launcher_arguments import name_launcher_arguments


def write(folder, table):
    (folder / "table.json").write_text(table if isinstance(table, str) else json.dumps(table))
    return folder / "table.json"


def plan(device="CPU", visible=None, **options):
    return plan_topology(TrainOptions(run_distribute=True, **options), device, visible)


def test_the_sample_tables(shared):
    tables = shared / "rank_tables"
    assert read_rank_table(tables / "8p.json") == [Server("127.0.0.1", tuple(range(8)))]
    assert read_rank_table(tables / "2p_devices_4_5.json") == [Server("127.0.0.1", (4, 5))]
    assert read_rank_table(tables / "2_hosts_merged.json") == [Server("127.0.0.1", (0,)), Server("127.0.0.2", (0,))]


@given(st.integers(1, 4), st.sets(st.integers(0, 15), min_size=1), st.sampled_from([str, int]), st.randoms())
def test_any_order_and_spelling_gives_the_same_servers(tmp_path_factory, nodes, devices, spell, random):
    servers = {f"127.0.0.{node + 1}": sorted(devices) for node in range(nodes)}
    table = rank_table(servers, spell)
    random.shuffle(table["server_list"])
    for server in table["server_list"]:
        random.shuffle(server["device"])
    path = tmp_path_factory.mktemp("table") / "表 1.json"
    path.write_text(json.dumps(table, indent=1), random.choice(["utf-8", "utf-8-sig", "utf-16"]), newline="\r\n")
    assert read_rank_table(path) == [Server(address, tuple(devices)) for address, devices in servers.items()]


def test_version_1_2_names_its_servers(tmp_path):
    table = rank_table({"node-a": [0], "node-b": [0]}) | {"version": "1.2", "status": "complete"}
    table["super_pod_list"] = [{"super_pod_id": "0", "server_list": [{"server_id": "node-a"}]}]
    with pytest.raises(UserError, match="give --master_addr"):
        plan(rank_table=write(tmp_path, table), node_rank=1)
    table["server_list"][0]["host_ip"] = "127.0.0.5"
    topology = plan(rank_table=write(tmp_path, table))
    assert (topology.master_addr, topology.node_rank, topology.size) == ("127.0.0.5", 0, 2)


def entry(table, server, index):
    return table["server_list"][server]["device"][index]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: entry(t, 1, 0).update(rank_id="1"), "rank_id 1 is repeated"),
        (lambda t: entry(t, 1, 1).update(rank_id="7"), "rank_id 3 is missing"),
        (lambda t: entry(t, 0, 1).update(device_id="0"), "device_id 0 is repeated"),
        (lambda t: entry(t, 0, 1).update(rank_id="-1"), "not a whole number"),
        (lambda t: entry(t, 0, 1).pop("rank_id"), "has no rank_id"),
        (lambda t: (entry(t, 0, 1).update(rank_id=2), entry(t, 1, 0).update(rank_id=1)), "must be consecutive"),
        (lambda t: t["server_list"][1]["device"].pop(), "different numbers of devices"),
        (lambda t: t["server_list"][1].update(server_id="127.0.0.1"), "server_id 127.0.0.1 is repeated"),
        (lambda t: t.update(server_count="3"), "server_count is 3, but server_list has 2"),
        (lambda t: t.update(server_list=[]), "at least one entry"),
        (lambda t: t.update(version="0.1"), "version 0.1 is not supported"),
        (lambda t: t.update(status="initializing"), "not 'completed'"),
    ],
)
def test_a_bad_table_says_what_is_wrong(tmp_path, spoil, message):
    table = rank_table({"127.0.0.1": [0, 1], "127.0.0.2": [0, 1]})
    spoil(table)
    with pytest.raises(UserError, match=f"table.json: .*{message}"):
        read_rank_table(write(tmp_path, table))


KEYS = st.sampled_from(["version", "server_list", "server_id", "device", "rank_id", "server_count", "status"])
JSON = st.recursive(
    st.sampled_from([None, "1.0", 1, ""]), lambda x: st.lists(x) | st.dictionaries(KEYS, x), max_leaves=9
)


@given(JSON, st.booleans())
def test_no_other_json_gets_past_or_crashes(tmp_path_factory, value, inside):
    table = {"version": "1.0", "server_list": value} if inside else value
    with pytest.raises(UserError):
        read_rank_table(write(tmp_path_factory.mktemp("table"), json.dumps(table)))


def test_defaults():
    assert (plan().size, plan("GPU", 4).size, plan("Ascend", 8, device_num=2).size) == (2, 4, 2)
    topology = plan(device_num=6, num_nodes=3, node_rank=2, master_addr="first-node")
    assert (topology.local_ranks, topology.master_port) == (range(4, 6), 18118)


def test_one_server_runs_on_loopback_whatever_it_is_called(tmp_path):
    topology = plan(rank_table=write(tmp_path, rank_table({"some-other-node": [4, 5]})))
    assert topology.cluster_variables()["MS_SCHED_HOST"] == "127.0.0.1"
    assert topology.environment({"RANK_TABLE_FILE": "x"}) == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_nodes": 2}, "give --node_rank"),
        ({"num_nodes": 2, "node_rank": 1}, "give --master_addr"),
        ({"num_nodes": 2, "device_num": 3}, "not a multiple of"),
        ({"node_rank": 1}, "has 1 nodes"),
        ({"master_addr": "first-node"}, "only the loopback address"),
        ({"device": "GPU", "visible": 2, "device_num": 4}, "has 2 visible GPU"),
    ],
)
def test_an_impossible_job_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        plan(**options)


def test_which_environments_are_a_job():
    assert in_job({"MS_ROLE": "MS_WORKER"}) and in_job({"OMPI_COMM_WORLD_SIZE": "2"})
    assert in_job({"RANK_TABLE_FILE": "t.json", "RANK_ID": "0"})
    assert not in_job({"RANK_TABLE_FILE": "t.json"}) and not in_job({"RANK_ID": "0"})


@pytest.mark.parametrize("name", ["hccl.json", "jobstart_hccl.json"])
def test_a_folder_stands_for_the_table_in_it(tmp_path, monkeypatch, name):
    monkeypatch.setenv("RANK_TABLE_FILE", str(tmp_path))
    with pytest.raises(UserError, match=r"hccl\.json does not exist"):
        plan()
    write(tmp_path, rank_table({"127.0.0.1": [0, 1, 2]})).rename(tmp_path / name)
    topology = plan("Ascend", 8)
    assert topology.size == 3 and topology.environment({})["RANK_TABLE_FILE"] == str(tmp_path / name)
    assert name_launcher_arguments(TrainOptions, [str(tmp_path), "--run_distribute"])[0] == f"--rank_table={tmp_path}"


def table_of_pods():
    """Two pods on one machine, with the fields that MindCluster's operator writes."""
    table = rank_table({"127.0.0.2": [0, 1], "127.0.0.3": [2, 3]})
    for server in table["server_list"]:
        server.update(container_ip=server["server_id"], server_id="127.0.0.9", host_ip="127.0.0.9")
    return table


def test_a_pods_own_address_comes_before_its_machines(tmp_path):
    servers = read_rank_table(write(tmp_path, table_of_pods()))
    assert servers == [Server("127.0.0.2", (0, 1)), Server("127.0.0.3", (2, 3))]


POD = {"MS_ROLE": "MS_WORKER", "MS_WORKER_NUM": "4", "MS_LOCAL_WORKER": "2", "MS_NODE_RANK": "1", "NPU_POD": "true"}
POD |= {"MS_SCHED_HOST": "127.0.0.7", "MS_SCHED_PORT": "2222"}


@pytest.fixture
def pod(monkeypatch):
    for name, value in POD.items():
        monkeypatch.setenv(name, value)


def test_a_pod_is_no_rank_but_what_msrun_starts_in_it_is():
    assert not in_job(POD) and not in_job(POD | {"DEVICE_ID": "0"}) and not in_job(POD | {"RANK_SIZE": "4"})
    assert in_job(POD | {"RANK_ID": "0"}) and in_job(POD | {"RANK_SIZE": "4", "DEVICE_ID": "1"})


def test_a_pod_takes_its_place_from_its_variables(pod):
    topology = plan("Ascend", 2)
    assert (topology.size, topology.local_ranks) == (4, range(2, 4))
    assert (topology.master_addr, topology.master_port) == ("127.0.0.7", 2222)
    assert not topology.runs_scheduler and topology.environment({"MS_ENABLE_TFT": "{RSC:1}"}) == {}
    assert plan("Ascend", 2, device_num=4, master_addr="127.0.0.7") == topology


def test_a_pod_waits_until_its_table_is_written(pod, tmp_path, monkeypatch):
    versions = iter(['{"status":"initializing"}', "", json.dumps(table_of_pods())])
    monkeypatch.setattr(time, "sleep", lambda _: (tmp_path / "hccl.json").write_text(next(versions)))
    assert plan("Ascend", 4, rank_table=tmp_path).device_ids == (2, 3)


@pytest.mark.parametrize(
    ("variables", "options", "message"),
    [
        ({}, {"device_num": 2}, "you asked for 2 devices, but this MindCluster job has 4; .*script's first argument"),
        ({}, {"max_restarts": 1}, "let MindCluster restart them"),
        ({"MS_SCHED_PORT": ""}, {}, "but MS_SCHED_PORT is ''"),
        ({"MS_NODE_RANK": "one"}, {}, "MS_NODE_RANK is 'one'"),
        ({"MS_LOCAL_WORKER": "0"}, {}, "positive multiple"),
        ({"MS_LOCAL_WORKER": "3"}, {}, "positive multiple"),
    ],
)
def test_a_pod_that_cannot_start_says_why(pod, monkeypatch, variables, options, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=message):
        plan(**options)


def test_pods_that_would_train_apart_are_refused(pod, capsys):
    with pytest.raises(SystemExit):
        regression.main([])
    assert "several pods of a MindCluster job; add --run_distribute" in capsys.readouterr().err


def test_a_port_that_is_taken_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="already in use"):
        plan(master_port=taken.getsockname()[1]).cluster_variables()


def test_each_rank_gets_the_variables_that_msrun_would_give_it(tmp_path):
    """As the second of two nodes. The ranks only print their environment, so nothing connects to the port."""
    table = write(tmp_path, rank_table({"127.0.0.1": [0, 1], "127.0.0.2": [4, 5]}))
    (tmp_path / "rank.py").write_text("import json, os; print(json.dumps(dict(os.environ)))")
    job = Job(plan("Ascend", 8, rank_table=table, node_rank=1, master_addr="127.0.0.1"), tmp_path / "ours")
    job.start([sys.executable, str(tmp_path / "rank.py")])
    assert [process.wait() for process in job.processes.values()] == [0, 0]
    msrun = [sys.executable, Path(sys.executable).with_name("msrun"), "--worker_num=4", "--local_worker_num=2"]
    msrun += ["--node_rank=1", "--master_port=18118", f"--rank_table_file={table}", "--join=True", "rank.py"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(msrun, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True, capture_output=True)

    for rank in (2, 3):
        ours = json.loads((tmp_path / f"ours/rank_{rank}.log").read_text())
        theirs = json.loads((tmp_path / f"worker_{rank}.log").read_text())
        names = [name for name in theirs if name.startswith(("MS_", "RANK_", "DEVICE_"))]
        assert "RANK_ID" in names and {name: ours.get(name) for name in names} == {name: theirs[name] for name in names}
        assert ours["ASCEND_RT_VISIBLE_DEVICES"] == "4,5"
