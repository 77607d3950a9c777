"""Fits on clusters give the answers of one machine, also when workers are lost, and each kind of cluster starts."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import dask
import psutil
import pytest
import services
import yaml
from distributed import Client, Security

import hdscale
from hdscale.execution.clusters import connect_to_cluster, kubernetes, read_config
from hdscale.execution.clusters.config import make_security, make_tls_keys
from hdscale.execution.runtime import allotted_cpus
from tests.fits import FITS, assert_same_fit, at_event

CONFIGS = Path(__file__).parents[2] / "cluster_configs"


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    """For each fit: a function of more options that runs it on a store, and its answer on one machine."""
    folder, found = tmp_path_factory.mktemp("stores"), {}
    for name, (make, fit, options) in FITS.items():
        make(out=(store := folder / f"{name}.zarr"))
        found[name] = lambda fit=fit, store=store, options=options, **more: fit(store, **options, **more)
    return {name: (run, run()) for name, run in found.items()}


@pytest.fixture(scope="module")
def cluster():
    with services.scheduler() as address, services.workers(address, 2) as running:
        yield address, running


@pytest.fixture
def client(problems, cluster):
    with connect_to_cluster(cluster[0]) as client, dask.config.set({"hdscale.checkpoint-interval": 0}):
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.mark.parametrize("name", FITS)
def test_a_separate_scheduler_gives_the_single_machine_answer(problems, client, name):
    run, expected = problems[name]
    before = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert_same_fit(run(), expected)
    after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(after[worker] > before[worker] + 3 for worker in before)


def test_the_scheduler_forgets_each_pass(problems, client):
    counts = []
    with hdscale.execution.progress.listen_to_progress(
        lambda _: counts.append(client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
    ):
        problems["completion"][0]()
    assert len(counts) > 30
    assert max(counts) < 25


@pytest.mark.parametrize(("name", "killed"), [("graph", 2), ("completion", 1), ("decomposition", 2)])
def test_a_fit_goes_on_when_workers_are_killed(problems, cluster, client, tmp_path, caplog, name, killed):
    run, expected = problems[name]
    with at_event(6, lambda: [worker.kill() for worker in cluster[1]()[:killed]]):
        assert_same_fit(run(out=tmp_path / "fit.zarr"), expected)
    assert "worker was lost" in caplog.text
    assert "resuming from a checkpoint" in caplog.text


def test_a_cluster_with_no_worker_times_out(tmp_path):
    with services.scheduler() as address:
        (tmp_path / "c.yaml").write_text(f"kind: scheduler\naddress: {address}\nworker_timeout: 0.5")
        with pytest.raises(hdscale.HdscaleError, match=r"no Dask worker joined .* 0\.5 seconds"):
            ExitStack().enter_context(connect_to_cluster(tmp_path / "c.yaml"))


@pytest.mark.parametrize("target", ["address: tcp://127.0.0.1:{port}", "scheduler_file: {folder}/absent.json"])
def test_an_absent_scheduler_times_out(tmp_path, target):
    line = target.format(port=services.free_port(), folder=tmp_path)
    (tmp_path / "c.yaml").write_text(f"kind: scheduler\ntimeout: 0.3\n{line}")
    with pytest.raises(hdscale.HdscaleError, match="cannot be reached"):
        ExitStack().enter_context(connect_to_cluster(tmp_path / "c.yaml"))


def listening_on(processes):
    return {link.laddr.ip for process in processes for link in process.net_connections() if link.status == "LISTEN"}


def test_a_local_cluster_listens_on_loopback_and_is_closed():
    with connect_to_cluster(CONFIGS / "local.yaml") as client:
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        assert len(workers) == 2
        assert listening_on([psutil.Process(), *workers]) == {"127.0.0.1"}
    assert not psutil.wait_procs(workers, 10)[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind: local\n\nwrokers: 2", "line 3: unknown key 'wrokers'; did you mean 'workers'"),
        ("kind: condor", "line 1: kind must be one of"),
        ("kind: slurm\nworkers: 0\nmemory: 1GiB", "line 2: workers cannot be '0'"),
        ("kind: slurm\nworkers: 1\nmemory: lots", "line 3: memory cannot be 'lots'"),
        ("kind: pbs\nworkers: 1", "'memory' is missing"),
        ("kind: scheduler", "either address or scheduler_file"),
    ],
)
def test_a_bad_config_names_its_line(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(hdscale.InputError, match=cause):
        read_config(tmp_path / "c.yaml")


@pytest.mark.parametrize(("kind", "request_line"), [("slurm", "--cpus-per-task=8"), ("pbs", "ncpus=8")])
def test_batch_jobs_use_tls_with_private_keys(tmp_path, monkeypatch, kind, request_line):
    monkeypatch.chdir(tmp_path)
    config = read_config(CONFIGS / f"{kind}.yaml").model_copy(update={"host": "127.0.0.1"})
    with ExitStack() as stack:
        script = config.start_scheduler(stack).job_script()
        assert all(part in script for part in (request_line, "tls://127.0.0.1", "--tls-key", "04:00:00"))
        assert [folder.stat().st_mode & 0o077 for folder in tmp_path.glob(".hdscale-keys-*")] == [0]
    assert not list(tmp_path.glob(".hdscale-keys-*"))


def test_the_kubernetes_resource_is_valid_and_its_commands_form_a_tls_cluster(tmp_path, monkeypatch):
    import dask_kubernetes
    import jsonschema

    monkeypatch.setenv("HDSCALE_POD_UID", "1234")
    monkeypatch.setenv("HOSTNAME", "driver")
    monkeypatch.setattr(kubernetes, "_KEYS_FOLDER", str(tmp_path))
    monkeypatch.setattr(kubernetes, "_PORT", port := services.free_port())
    monkeypatch.setattr(kubernetes.Kubernetes, "address", lambda *_: f"tls://127.0.0.1:{port}")
    config = read_config(CONFIGS / "kubernetes.yaml").model_copy(update={"volumes": {"data": "/data"}})
    resource, keys = config.resource("test"), make_tls_keys()
    definition = next(Path(dask_kubernetes.__file__).parent.rglob("crds/daskcluster.yaml"))
    schema = yaml.load(definition.read_text(), yaml.CSafeLoader)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    jsonschema.validate(resource, schema)
    resource["metadata"]["uid"] = "5678"
    for name, text in kubernetes._make_secret(resource, keys)["stringData"].items():
        (tmp_path / name).write_text(text)
    with ExitStack() as stack:
        for role in ("scheduler", "worker"):
            command = resource["spec"][role]["spec"]["containers"][0]["args"]
            stack.enter_context(services.process(*command, "--host", "127.0.0.1"))
        security = make_security(*keys.values())
        client = stack.enter_context(Client(config.address("test"), security=security, timeout=120))
        client.wait_for_workers(1, timeout=120)
        assert [(address[:6], threads) for address, threads in client.nthreads().items()] == [("tls://", 4)]
        with pytest.raises((OSError, RuntimeError)):
            Client(config.address("test"), security=Security.temporary(), timeout=1)


def test_threads_follow_the_allotment(monkeypatch):
    script = (
        "import pyarrow, threadpoolctl, zarr, numcodecs.blosc; from hdscale.execution.running import choose_runtime\n"
        "with choose_runtime() as runtime: print(runtime.threads, pyarrow.cpu_count(), numcodecs.blosc.get_nthreads(), "
        "max(pool['num_threads'] for pool in threadpoolctl.threadpool_info()), runtime.budget.free < 2**30)"
    )
    environment = os.environ | {"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_NODE": "1024"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [*[b"1"] * 4, b"True"]
    assert allotted_cpus() <= len(psutil.Process().cpu_affinity())


@pytest.mark.skipif(not os.environ.get("HDSCALE_TEST_SLURM"), reason="set HDSCALE_TEST_SLURM=1 on a Slurm login node")
def test_slurm_gives_the_single_machine_answer_with_a_job_cancelled_midway(problems, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    host = os.environ.get("HDSCALE_TEST_SLURM_HOST", "127.0.0.1")
    Path("c.yaml").write_text(f"kind: slurm\nworkers: 2\nmemory: 1500MiB\nhost: {host}\nwalltime: 00:20:00")

    def jobs():
        return subprocess.check_output(["squeue", "-h", "-n", "hdscale", "-t", "R,PD", "-o", "%i"], text=True).split()

    cancelled = []
    with connect_to_cluster("c.yaml") as client, dask.config.set({"hdscale.checkpoint-interval": 0}):
        for name, (run, expected) in problems.items():
            client.wait_for_workers(2, timeout=180)
            assert all(address.startswith("tls://") for address in client.nthreads())
            cancelled.append(min(jobs(), key=int))

            def cancel():
                subprocess.run(["scancel", cancelled[-1]], check=True)
                while len(client.nthreads()) == 2:
                    pass

            with at_event(6, cancel):
                assert_same_fit(run(out=f"{name}.zarr"), expected)
    assert len(set(cancelled)) == 3
    assert caplog.text.count("worker was lost") >= 2
    assert not jobs()
    Path("c.yaml").write_text(f"kind: slurm\nworkers: 1\nmemory: 1GiB\nhost: {host}\nqueue: no-such-partition")
    with pytest.raises(hdscale.HdscaleError, match="invalid partition"):
        ExitStack().enter_context(connect_to_cluster("c.yaml"))
