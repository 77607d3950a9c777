"""hdscale leaves the program that calls it, and a cluster that it shares, as it found them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numcodecs.blosc
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from hdscale.execution.clusters import connect_to_cluster
from hdscale.execution.running import choose_runtime
from hdscale.execution.runtime import allotted_cpus, thread_pools


def blas_threads():
    return {pool["num_threads"] for pool in thread_pools().info() if pool["user_api"] == "blas"}


def test_arrow_and_blosc_get_their_threads_back():
    before, many = (pa.cpu_count(), numcodecs.blosc.get_nthreads()), allotted_cpus() + 1
    pa.set_cpu_count(many)
    numcodecs.blosc.set_nthreads(many)
    try:
        with choose_runtime():
            assert pa.cpu_count() == numcodecs.blosc.get_nthreads() == allotted_cpus()
        assert pa.cpu_count() == numcodecs.blosc.get_nthreads() == many
    finally:
        pa.set_cpu_count(before[0])
        numcodecs.blosc.set_nthreads(before[1])


def test_jobs_that_overlap_keep_one_blas_thread_until_the_last_has_ended():
    before = blas_threads()
    if before == {1}:
        pytest.skip("BLAS has one thread anyway")
    first, second = choose_runtime(), choose_runtime()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        during = blas_threads()
        other.submit(second.__exit__, None, None, None).result()
        assert (during, blas_threads()) == ({1}, before)
        # Nor has either thread kept the right to set limits for itself.
        with threadpool_limits(3):
            assert blas_threads() == {3}


def test_workers_get_their_blas_threads_back_and_the_environment_is_kept(tmp_path):
    (tmp_path / "local.yaml").write_text("{kind: local, workers: 1, threads: 2}")
    environment = dict(os.environ)

    def threads(*_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def allow_three():
        import hdscale.execution.workers  # noqa: F401

        # A thread that has ended leaves the limit for others to change.
        setter = threading.Thread(target=threadpool_limits, args=(3,))
        setter.start()
        setter.join()

    with connect_to_cluster(tmp_path / "local.yaml") as client:
        client.run(allow_three)
        with choose_runtime() as runtime:
            assert list(runtime.map(threads, [()] * 8)) == [{1}] * 8
        assert client.submit(threads).result() == {3}
    # Dask keeps a mark of its own there, which only sets the titles of its processes.
    assert [name for name, _ in os.environ.items() ^ environment.items() if "DASK_PARENT" not in name] == []
