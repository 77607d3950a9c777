"""A DaskCluster resource for the Dask operator, made from a pod in the same Kubernetes cluster.

dask-kubernetes' own `KubeCluster` can only speak plain TCP, so this takes just its specification and adds TLS.
"""

import os
import uuid
from contextlib import ExitStack
from typing import Any

from dask.utils import parse_bytes
from pydantic import PositiveFloat, PositiveInt

from hdscale.errors import HdscaleError, optional
from hdscale.execution.clusters.config import LOOPBACK, Config, Memory, new_keys, security

KEYS = "/etc/hdscale-tls"
_PORT = 8786


class Kubernetes(Config):
    """`secrets` become the workers' environment; `volumes` maps a PersistentVolumeClaim to where it is mounted."""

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
        return f"tls://{name}-scheduler.{self.namespace}.svc:{_PORT}"

    def resource(self, name: str) -> dict[str, Any]:
        """Its pods read `cert.pem` and `key.pem` from a Secret of the same name."""
        operator = optional("dask_kubernetes.operator", "kubernetes", "a Kubernetes cluster")
        resource = operator.make_cluster_spec(name, image=self.image, n_workers=self.workers)
        tls = ["--tls-ca-file", f"{KEYS}/cert.pem", "--tls-cert", f"{KEYS}/cert.pem", "--tls-key", f"{KEYS}/key.pem"]
        common = [*tls, "--protocol", "tls", "--no-dashboard", "--dashboard-address", LOOPBACK]
        scheduler, worker = (resource["spec"][role]["spec"] for role in ("scheduler", "worker"))
        for pod in (scheduler, worker):
            pod["volumes"] = [{"name": "tls", "secret": {"secretName": name}}]
            pod["containers"][0] |= {"env": [], "resources": {}, "volumeMounts": [{"name": "tls", "mountPath": KEYS}]}
        probe = {"tcpSocket": {"port": "tcp-comm"}, "periodSeconds": 10}
        scheduler["containers"][0] |= {
            "args": ["dask", "scheduler", "--port", str(_PORT), *common],
            "readinessProbe": probe,
            "livenessProbe": probe | {"initialDelaySeconds": 60},
        }
        size = {"cpu": str(self.threads), "memory": str(parse_bytes(self.memory))}
        limits = ["--name", "$(DASK_WORKER_NAME)", "--nthreads", size["cpu"], "--memory-limit", size["memory"]]
        worker["containers"][0] |= {
            # A worker that outlives its scheduler exits.
            "args": ["dask", "worker", self.address(name), *limits, "--death-timeout", "300", *common],
            "resources": {"requests": size, "limits": size},
            "envFrom": [{"secretRef": {"name": secret}} for secret in self.secrets],
        }
        for claim, path in self.volumes.items():
            worker["volumes"].append({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
            worker["containers"][0]["volumeMounts"].append({"name": claim, "mountPath": path})
        worker |= {"serviceAccountName": self.service_account} if self.service_account else {}
        # If the driver is killed outright, the cluster goes when its pod does.
        if uid := os.environ.get("HDSCALE_POD_UID"):
            owner = {"apiVersion": "v1", "kind": "Pod", "name": os.environ["HOSTNAME"], "uid": uid}
            resource["metadata"]["ownerReferences"] = [owner]
        return resource

    def connect(self, stack: ExitStack) -> Any:
        from distributed import Client

        name = f"hdscale-{uuid.uuid4().hex[:8]}"
        resource, keys = self.resource(name), new_keys()
        import kr8s

        kind = kr8s.objects.new_class("DaskCluster", "kubernetes.dask.org/v1", asyncio=False)
        try:
            cluster = kind(resource, namespace=self.namespace)
            cluster.create()
            stack.callback(cluster.delete)
            kr8s.objects.Secret(_secret(cluster.raw, keys), namespace=self.namespace).create()
        except (kr8s.ServerError, kr8s.APITimeoutError) as error:
            raise HdscaleError(f"Kubernetes refused the cluster ({error}); is the Dask operator installed?") from None
        return stack.enter_context(Client(self.address(name), security=security(*keys.values()), timeout=self.timeout))


def _secret(cluster: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    """It belongs to the cluster, so Kubernetes deletes the two together."""
    metadata = {key: cluster["metadata"][key] for key in ("name", "uid")}
    owner = metadata | {key: cluster[key] for key in ("apiVersion", "kind")}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": metadata["name"], "ownerReferences": [owner]},
        "stringData": keys,
    }
