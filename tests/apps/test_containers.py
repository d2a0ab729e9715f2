# SPDX-License-Identifier: LGPL-2.1-or-later
"""examples/containers/: the Compose file's layout in namespaces, and each file by its own tool."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import embedded
import sandbox
from support import (
    BACKEND,
    BUILD,
    COMMAND,
    ROOT,
    TARGET,
    AppTest,
    needs_elements,
    needs_program,
    only_on,
    wait_until,
)

FILES = ROOT / "examples/containers"
COMPOSE = (FILES / "compose.yaml").read_text()


def setting(service, key):
    """A value of the Compose file, which has these in JSON syntax. A GPU host may have no YAML."""
    start = COMPOSE.index(f" {key}: ", COMPOSE.index(f"{service}:")) + len(key) + 3
    return json.JSONDecoder().raw_decode(COMPOSE, start)[0]


def succeeds(command):
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@unittest.skipUnless(os.geteuid() == 0, "needs root, to become two other users")
@needs_program("setpriv")
@needs_elements("testsrcbin", "parsebin")
class Layout(AppTest):
    def setUp(self):
        super().setUp()
        # Stands in for the image: the build directory may be closed to the containers' users.
        self.image = Path(tempfile.mkdtemp(dir="/tmp"))
        self.addCleanup(shutil.rmtree, self.image)
        self.fill_image()
        self.volume, self.mount_point = self.image / "volume", self.image / "run"
        self.mount_point.mkdir()
        self.volume.mkdir()
        recipe = r"install -d -o (\d+) -g (\d+) -m (\d+) /run/cudaipc"
        owner, group, mode = re.search(recipe, (FILES / "Dockerfile").read_text()).groups()
        os.chown(self.volume, int(owner), int(group))
        self.volume.chmod(int(mode, 8))

        stranger = sandbox.as_user("2002:2002", None)
        if not succeeds(
            [*sandbox.isolated(self.volume, self.mount_point, True), *stranger, "true"]
        ):
            self.skipTest("namespaces cannot be made here")
        pythons = [os.path.realpath(sys.executable), "/usr/bin/python3"]
        # The package is built for one version.
        fits = f"import sys; sys.exit(sys.version_info[:2] != {sys.version_info[:2]})"
        self.interpreter = next((p for p in pythons if succeeds([*stranger, p, "-c", fits])), None)
        if not self.interpreter or not succeeds([*stranger, "gst-launch-1.0", "--version"]):
            self.skipTest("Python or GStreamer is installed where other users cannot run it")

    def fill_image(self):
        for directory in ("bin", "lib", "plugins"):
            (self.image / directory).mkdir()
        shutil.copytree(BUILD / "lib/python/cudaipc", self.image / "python/cudaipc")
        shutil.copy(COMMAND, self.image / "bin")
        shutil.copy(FILES / "watch.py", self.image)
        shutil.copy(BUILD / "lib/libcudaipc.so.2", self.image / "lib")
        if TARGET == "simulated":
            shutil.copy(BUILD / "tests/simulated/libcuda.so.1", self.image / "lib")
        for plugin in ("coreelements", "videotestsrc", "debugutilsbad", "playback"):
            details = self.output_of(self.spawn("gst-inspect-1.0", "--no-colors", plugin))
            (self.image / "plugins" / f"libgst{plugin}.so").symlink_to(
                re.search(r"Filename +(.*)", details)[1]
            )
        shutil.copy(BUILD / "gst/libgstcudaipc.so", self.image / "plugins")
        for path in (self.image, *self.image.rglob("*")):
            if not path.is_symlink():
                path.chmod(0o755)

    def container(self, service, command=None, in_group=True):
        replacements = {
            "/run/cudaipc": str(self.mount_point),
            "/app": str(self.image),
            "python3": self.interpreter,
        }
        words = [
            re.sub("|".join(replacements), lambda found: replacements[found[0]], word)
            # GStreamer 1.22, which is older than the image's, frees a test pattern's caps twice.
            .partition(",caps=")[0]
            for word in command or setting(service, "command")
        ]
        read_only = setting(service, "volumes")[0].endswith(":ro")
        group = setting("x-container", "group_add")[0] if in_group else None
        process = self.spawn(
            *sandbox.isolated(self.volume, self.mount_point, read_only),
            *sandbox.as_user(setting(service, "user"), group),
            *words,
            env={
                "PATH": f"{self.image}/bin:{os.environ['PATH']}",
                "LD_LIBRARY_PATH": f"{self.image}/lib:{embedded.environment()['LD_LIBRARY_PATH']}",
                "PYTHONPATH": str(self.image / "python"),
                "GST_PLUGIN_PATH": str(self.image / "plugins"),
                "GST_PLUGIN_SYSTEM_PATH": "",
                "GST_REGISTRY": "/dev/shm/registry.bin",
            },
        )
        self.addCleanup(self.signal_container, process, signal.SIGKILL)
        return process

    def signal_container(self, process, number):
        if process.poll() is None:
            for pid in sandbox.children_of(process.pid):
                os.kill(pid, number)

    def checksums(self, consumer):
        return re.findall(rf" in {BACKEND} memory> crc32 (\w+)", self.text_of(consumer))

    def test_frames_cross_between_users_and_namespaces_through_a_restart_until_sigint(self):
        consumer, producer = self.container("consumer"), self.container("producer")
        wait_until(lambda: len(self.checksums(consumer)) >= 2)
        status = self.status(address=self.volume / "cam")
        self.assertEqual((status["backend"], status["consumers"][0]["uid"]), (BACKEND, 2002))
        ends = [*sandbox.children_of(consumer.pid), *sandbox.children_of(producer.pid), os.getpid()]
        for space in ("pid", "ipc", "net", "mnt"):
            self.assertEqual(len({os.readlink(f"/proc/{pid}/ns/{space}") for pid in ends}), 3)
        self.output_of(self.container("producer", setting("producer", "test")[1:]))

        self.signal_container(producer, signal.SIGKILL)
        self.output_of(producer, None)
        wait_until(lambda: not self.status(None, self.volume / "cam")["ok"])
        seen = len(self.checksums(consumer))
        producer = self.container("producer")
        wait_until(lambda: len(self.checksums(consumer)) >= seen + 2)
        # The pattern has noise in one corner, so a picture that repeats is a stale one.
        self.assertEqual(len(set(self.checksums(consumer)[:seen])), seen)

        for process in (producer, consumer):
            self.signal_container(process, signal.SIGINT)
            self.output_of(process)
        self.assertEqual(list(self.volume.iterdir()), [])

    def test_a_user_outside_the_group_is_kept_out_and_told_why(self):
        self.container("producer")
        wait_until((self.volume / "cam").exists)
        complaint = self.output_of(self.container("consumer", in_group=False), 1, "err")
        self.assertRegex(complaint, r"RefusedError: .*2000")


@only_on("host")
class Files(AppTest):
    @needs_program("docker-compose")
    def test_compose_accepts_its_file_and_gives_both_services_one_gpu_and_no_privileges(self):
        command = ["docker-compose", "-f", FILES / "compose.yaml", "config", "--format", "json"]
        services = json.loads(self.output_of(self.spawn(*command, env={"GPU": "GPU-1"})))[
            "services"
        ]
        self.assertEqual(set(services), {"producer", "consumer"})
        for name, service in services.items():
            (device,) = service["deploy"]["resources"]["reservations"]["devices"]
            self.assertEqual((device["device_ids"], service["stop_signal"]), (["GPU-1"], "SIGINT"))
            self.assertEqual(service["command"], setting(name, "command"))
            self.assertFalse({"pid", "ipc", "privileged", "cap_add"} & set(service))

    @needs_program("docker-compose")
    def test_the_host_override_changes_only_the_gpu(self):
        def services(*names):
            files = [f"--file={FILES / name}" for name in names]
            config = self.output_of(self.spawn("docker-compose", *files, "config", "--format=json"))
            return json.loads(config)["services"]

        expected = services("compose.yaml")
        for service in expected.values():
            del service["deploy"]
        self.assertEqual(services("compose.yaml", "compose.host.yaml"), expected)

    def test_the_service_between_nodes_has_the_port_that_both_ends_use(self):
        manifest = (FILES / "across-nodes.yaml").read_text()
        ports = re.findall(r"(?:srt://\w*:|[Pp]ort: )(\d+)", manifest)
        self.assertEqual(ports, ports[:1] * 4)

    @needs_program("kubernetes-validate")
    def test_the_manifests_fit_the_kubernetes_schemas(self):
        manifests = [FILES / "pod.yaml", FILES / "per-node.yaml", FILES / "across-nodes.yaml"]
        report = self.output_of(self.spawn("kubernetes-validate", "--strict", "-k1.34", *manifests))
        self.assertEqual(report.count("passed for resource"), 8)

    def test_the_manifests_run_the_commands_that_the_compose_file_does(self):
        for name in ("pod.yaml", "per-node.yaml"):
            lists = re.findall(r'command: (\[.*?"\])', (FILES / name).read_text(), re.DOTALL)
            expected = [
                setting("producer", "command"),
                setting("producer", "test")[1:],
                setting("consumer", "command"),
            ]
            self.assertEqual([json.loads(text) for text in lists], expected)
