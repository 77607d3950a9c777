"""Workers as Kubernetes pods, started by the Dask operator. The driver must be a pod in the same Kubernetes cluster.

dask-kubernetes' own `KubeCluster` can only speak plain TCP, so this takes just its specification and adds TLS.
"""

import os
import uuid
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from dask.utils import parse_bytes
from pydantic import PositiveFloat, PositiveInt

from hdscale.errors import HdscaleError, import_optional
from hdscale.execution.clusters.config import LOOPBACK, Config, Memory, make_security, make_tls_keys

if TYPE_CHECKING:
    from distributed import Client

# Where the pods mount the run's TLS keys.
_KEYS_FOLDER = "/etc/hdscale-tls"
_PORT = 8786


class Kubernetes(Config):
    """A scheduler pod and `workers` worker pods.

    `secrets` become the workers' environment, and `volumes` maps each PersistentVolumeClaim to where it is mounted.
    """

    image: str
    workers: PositiveInt
    threads: PositiveInt = 1
    memory: Memory
    namespace: str = "default"
    service_account: str | None = None
    secrets: list[str] = []  # noqa: RUF012
    volumes: dict[str, str] = {}  # noqa: RUF012
    timeout: PositiveFloat = 300

    @property
    def expected_workers(self) -> int:
        return self.workers

    def address(self, name: str) -> str:
        """Return the address of the scheduler of the cluster with this name."""
        return f"tls://{name}-scheduler.{self.namespace}.svc:{_PORT}"

    def resource(self, name: str) -> dict[str, Any]:
        """Return the DaskCluster resource. Its pods read `cert.pem` and `key.pem` from a Secret of the same name."""
        operator = import_optional("dask_kubernetes.operator", "kubernetes", "a Kubernetes cluster")
        resource = operator.make_cluster_spec(name, image=self.image, n_workers=self.workers)
        tls = [
            "--tls-ca-file",
            f"{_KEYS_FOLDER}/cert.pem",
            "--tls-cert",
            f"{_KEYS_FOLDER}/cert.pem",
            "--tls-key",
            f"{_KEYS_FOLDER}/key.pem",
        ]
        common = [*tls, "--protocol", "tls", "--no-dashboard", "--dashboard-address", LOOPBACK]
        scheduler, worker = (resource["spec"][role]["spec"] for role in ("scheduler", "worker"))
        for pod in (scheduler, worker):
            pod["volumes"] = [{"name": "tls", "secret": {"secretName": name}}]
            pod["containers"][0] |= {
                "env": [],
                "resources": {},
                "volumeMounts": [{"name": "tls", "mountPath": _KEYS_FOLDER}],
            }
        probe = {"tcpSocket": {"port": "tcp-comm"}, "periodSeconds": 10}
        scheduler["containers"][0] |= {
            "args": ["dask", "scheduler", "--port", str(_PORT), *common],
            "readinessProbe": probe,
            "livenessProbe": probe | {"initialDelaySeconds": 60},
        }
        self._configure_worker(worker, self.address(name), common)
        # With the driver's pod as its owner, the cluster is deleted even if the driver is killed outright.
        if uid := os.environ.get("HDSCALE_POD_UID"):
            owner = {"apiVersion": "v1", "kind": "Pod", "name": os.environ["HOSTNAME"], "uid": uid}
            resource["metadata"]["ownerReferences"] = [owner]
        return resource

    def _configure_worker(self, pod: dict[str, Any], scheduler_address: str, common_arguments: list[str]) -> None:
        size = {"cpu": str(self.threads), "memory": str(parse_bytes(self.memory))}
        limits = ["--name", "$(DASK_WORKER_NAME)", "--nthreads", size["cpu"], "--memory-limit", size["memory"]]
        container = pod["containers"][0]
        container |= {
            # The time-out makes a worker exit if it outlives its scheduler.
            "args": ["dask", "worker", scheduler_address, *limits, "--death-timeout", "300", *common_arguments],
            "resources": {"requests": size, "limits": size},
            "envFrom": [{"secretRef": {"name": secret}} for secret in self.secrets],
        }
        for claim, path in self.volumes.items():
            pod["volumes"].append({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
            container["volumeMounts"].append({"name": claim, "mountPath": path})
        if self.service_account:
            pod["serviceAccountName"] = self.service_account

    def connect(self, stack: ExitStack) -> Client:
        from distributed import Client

        name = f"hdscale-{uuid.uuid4().hex[:8]}"
        resource = self.resource(name)
        keys = make_tls_keys()
        import kr8s

        kind = kr8s.objects.new_class("DaskCluster", "kubernetes.dask.org/v1", asyncio=False)
        try:
            cluster = kind(resource, namespace=self.namespace)
            cluster.create()
            stack.callback(cluster.delete)
            kr8s.objects.Secret(_make_secret(cluster.raw, keys), namespace=self.namespace).create()
        except (kr8s.ServerError, kr8s.APITimeoutError) as error:
            raise HdscaleError(f"Kubernetes refused the cluster ({error}); is the Dask operator installed?") from None
        security = make_security(*keys.values())
        return stack.enter_context(Client(self.address(name), security=security, timeout=self.timeout))


def _make_secret(cluster: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    """Return the Secret that holds the TLS keys. The cluster owns it, so Kubernetes deletes the two together."""
    metadata = {key: cluster["metadata"][key] for key in ("name", "uid")}
    owner = metadata | {key: cluster[key] for key in ("apiVersion", "kind")}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": metadata["name"], "ownerReferences": [owner]},
        "stringData": keys,
    }
