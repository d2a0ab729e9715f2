# SPDX-License-Identifier: LGPL-2.1-or-later
"""The containers of across-nodes.yaml, and so crossing.sh, in two network namespaces."""

import json
import os

import yaml
from engine import FILES, IMAGE, EngineTest, attempt, inspect, run

RESOURCES = list(yaml.safe_load_all((FILES / "across-nodes.yaml").read_text()))
PODS = [each["spec"]["template"]["spec"] for each in RESOURCES if each["kind"] != "Service"]
(SERVICE,) = (each for each in RESOURCES if each["kind"] == "Service")
# The namespaces reach nothing but each other.
ADDRESSES = {"near": "192.0.2.1", "far": "192.0.2.2"}
PRINT_EVERY_CHECKSUM = """
import cudaipc, sys, zlib
with cudaipc.Consumer(sys.argv[1], connection_timeout=None, forward_eos=False) as frames:
    for frame in frames:
        print(f"{zlib.crc32(frame.tobytes()):08x}", flush=True)
"""


class TwoMachines(EngineTest):
    def setUp(self):
        super().setUp()
        for machine in ADDRESSES:
            run("ip", "netns", "add", f"{self.name}-{machine}")
            self.addCleanup(run, "ip", "netns", "delete", f"{self.name}-{machine}")
            (self.directory / machine).mkdir()
            os.chown(self.directory / machine, 2001, 2000)
            (self.directory / machine).chmod(0o2750)
        self.ip("near", "link set lo up")
        self.ip("near", f"link add wire type veth peer name wire netns {self.name}-far")
        for machine, address in ADDRESSES.items():
            self.ip(machine, f"address add {address}/24 dev wire")
            self.ip(machine, "link set wire up")

    def ip(self, machine, command):
        return run("ip", "-netns", f"{self.name}-{machine}", *command.split())

    def start(self, machine, name, command=None, passphrase="the-right-one"):
        """A container of the manifest. With a command, the probe is like its consumer, and any
        other like its decoder."""
        like = name if not command else "consumer" if name == "probe" else "decode"
        ((pod, container),) = (
            (pod, each) for pod in PODS for each in pod["containers"] if each["name"] == like
        )
        user, (mount,) = pod["securityContext"], container["volumeMounts"]
        (group,) = user.get("supplementalGroups") or [user["fsGroup"]]
        access = "ro" if mount.get("readOnly") else "rw"
        name = f"{self.name}-{machine}-{name}"
        self.addCleanup(run, "podman", "rm", "--force", "--ignore", "--time=0", name)
        run(
            *("podman", "run", "--detach", f"--name={name}", "--restart=always", "--cap-drop=all"),
            f"--network=ns:/run/netns/{self.name}-{machine}",
            f"--add-host={SERVICE['metadata']['name']}:{ADDRESSES['near']}",
            f"--user={user['runAsUser']}:{user['runAsGroup']}",
            f"--group-add={group}",
            *(f"--env={each['name']}={passphrase}" for each in container.get("env", [])),
            f"--volume={self.directory / machine}:{mount['mountPath']}:{access}",
            IMAGE,
            *(w.replace("$(SRT_PASSPHRASE)", passphrase) for w in command or container["command"]),
        )
        return name

    def wait_for_the_same_pictures(self, near, far):
        """A second of new frames, in order. A busy machine may drop some before and after."""
        seen = len(run("podman", "logs", far).split())

        def have_arrived():
            arrived = run("podman", "logs", far).split()[seen:]
            sent = run("podman", "logs", near)
            seconds = (arrived[i : i + 30] for i in range(len(arrived) - 29))
            return any(len(set(each)) == 30 and "\n".join(each) in sent for each in seconds)

        self.wait_until(have_arrived, "the same pictures on both machines")

    def check_that_a_stranger_gets_nothing(self):
        name = f"{self.name}-far-decode"
        for passphrase, said in (("", "passphrase must be"), ("the-wrong-one", "authenticat")):
            receive = "/app/crossing.sh", "receive", "srt://camera:7001", "/tmp/stolen"
            tried = attempt(
                "podman",
                "exec",
                f"--env=SRT_PASSPHRASE={passphrase}",
                name,
                "timeout",
                "5",
                *receive,
            )
            self.assertNotEqual(tried.returncode, 0)
            self.assertIn(said, (tried.stdout + tried.stderr).lower())

    def test_the_far_machine_decodes_the_same_pictures_through_crashes_and_an_outage(self):
        # The far machine first, so that it must wait for the other.
        far_side = [self.start("far", name) for name in ("consumer", "decode")]
        send, camera = self.start("near", "send"), self.start("near", "camera")
        again = "/run/cudaipc/again.h264"
        self.start("near", "receive", ["/app/crossing.sh", "receive", "srt://camera:7001", again])
        self.start("near", "decode", ["/app/crossing.sh", "decode", again, "/run/cudaipc/cam"])
        probe = ["python3", "-c", PRINT_EVERY_CHECKSUM, "/run/cudaipc/cam"]
        near, far = (self.start(machine, "probe", probe) for machine in ADDRESSES)
        self.wait_for_the_same_pictures(near, far)
        self.wait_for_more_frames(far_side[0])

        for container in (send, camera, far_side[1]):
            self.crash(container)
            self.wait_for_the_same_pictures(near, far)
        pids = [inspect(name)["State"]["Pid"] for name in far_side]

        self.ip("far", "link set wire down")
        stat = ["podman", "exec", far, "cudaipc", "stat", "--max-age", "8", "/run/cudaipc/cam"]
        self.wait_until(lambda: attempt(*stat).returncode != 0, "SRT to give the connection up")
        self.ip("far", "link set wire up")
        self.wait_for_the_same_pictures(near, far)
        self.wait_for_more_frames(far_side[0])
        self.assertEqual([inspect(name)["State"]["Pid"] for name in far_side], pids)

        self.check_that_a_stranger_gets_nothing()
        (wire,) = json.loads(self.ip("far", "-json -stats link show wire"))
        raw_bytes = len(run("podman", "logs", far).split()) * 640 * 360 * 3 // 2
        self.assertLess(wire["stats64"]["rx"]["bytes"], raw_bytes / 4)
