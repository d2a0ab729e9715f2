# SPDX-License-Identifier: LGPL-2.1-or-later
"""The three manifests on Kubernetes, in host memory. .ci/cluster runs this beside a cluster."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest
import yaml

FILES = Path(__file__).resolve().parents[2] / "examples/containers"
# A node without a GPU has none of these.
FOR_A_GPU = {"runtimeClassName", "resourceClaims", "resources"}


def kubectl(*words, text=None):
    done = subprocess.run(
        ["kubectl", *words], input=text, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 or words[0] in ("logs", "exec"), done.stderr
    return done.stdout


def without_gpu(value):
    if isinstance(value, dict):
        return {key: without_gpu(part) for key, part in value.items() if key not in FOR_A_GPU}
    return [without_gpu(part) for part in value] if isinstance(value, list) else value


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, kubectl("get", "pods,events")
        time.sleep(1)
    return result


def consumers():
    pods = json.loads(kubectl("get", "pods", "-o=json"))["items"]
    return {
        pod["metadata"]["name"]: status["restartCount"]
        for pod in pods
        for status in pod["status"].get("containerStatuses", [])
        if status["name"] == "consumer" and status["ready"]
    }


def wait_for_more_frames(count):
    """Returns each consumer's pod, and how often it has been restarted."""

    def frames_in(pod):
        return kubectl("logs", pod, "-c=consumer").count("640x360 in host memory> crc32")

    wait_until(lambda: len(consumers()) == count)
    for pod in consumers():
        seen = frames_in(pod)
        wait_until(lambda pod=pod, seen=seen: frames_in(pod) >= seen + 2)
    return consumers()


@pytest.fixture
def apply():
    """Also prepares the node and the secret, as the manifests say. /run is the cluster's own."""
    os.makedirs("/run/cudaipc", exist_ok=True)
    os.chown("/run/cudaipc", 2001, 2000)
    os.chmod("/run/cudaipc", 0o2750)
    kubectl("create", "secret", "generic", "camera", "--from-literal=passphrase=0123456789abcdef")

    def run(name):
        resources = yaml.safe_load_all((FILES / name).read_text())
        kept = [without_gpu(one) for one in resources if one["kind"] != "ResourceClaimTemplate"]
        kubectl("apply", "-f=-", text=yaml.safe_dump_all(kept))

    yield run
    kubectl("delete", "daemonsets,deployments,pods,secrets", "--all", "--cascade=foreground")


def test_the_pods_consumer_is_another_user_and_outlasts_its_producer(apply):
    apply("pod.yaml")
    before = wait_for_more_frames(1)
    mode = kubectl("exec", "camera", "-c=consumer", "--", "stat", "-c%a %u:%g", "/run/cudaipc/cam")
    assert mode == "660 2001:2000\n"
    kubectl("exec", "camera", "-c=producer", "--", "sh", "-c", "kill 1")
    restarts = "-o=jsonpath={.status.containerStatuses[?(@.name=='producer')].restartCount}"
    wait_until(lambda: kubectl("get", "pod/camera", restarts) == "1")
    assert wait_for_more_frames(1) == before


@pytest.mark.parametrize(
    ("name", "producers"),
    [("per-node.yaml", ["camera-producer"]), ("across-nodes.yaml", ["camera-decoder", "camera"])],
)
def test_consumers_outlast_the_deleted_pods_of_their_producers(apply, name, producers):
    apply(name)
    before = wait_for_more_frames(2)
    for app in producers:
        assert "deleted" in kubectl("delete", "pods", f"-l=app={app}")
        assert wait_for_more_frames(2) == before
