# SPDX-License-Identifier: LGPL-2.1-or-later
"""The image, the Compose file and the pod manifest under Podman, in host memory."""

import json
import os
import subprocess

from engine import FILES, IMAGE, EngineTest, attempt, checksums, inspect, run


class OneMachine(EngineTest):
    def check_a_crash_and_a_stop(self, producer, consumer):
        self.wait_for_more_frames(consumer)
        pids = [inspect(name)["State"]["Pid"] for name in (producer, consumer)]
        self.assertEqual([os.stat(f"/proc/{pid}").st_uid for pid in pids], [2001, 2002])
        self.assertEqual(len({os.readlink(f"/proc/{pid}/ns/pid") for pid in pids}), 2)
        self.wait_until(
            lambda: attempt("podman", "healthcheck", "run", producer).returncode == 0, "health"
        )

        first_run = checksums(consumer)
        # The pattern has noise in one corner, so a picture that repeats is a stale one.
        self.assertEqual(len(set(first_run)), len(first_run))
        self.crash(producer)
        stat = ["podman", "exec", consumer, "cudaipc", "stat", "--json", "/run/cudaipc/cam"]
        self.wait_until(lambda: attempt(*stat).returncode == 0, "the new producer")
        self.wait_for_more_frames(consumer)
        (status,) = json.loads(run(*stat))
        self.assertEqual([each["uid"] for each in status["consumers"]], [2002])
        self.assertEqual(inspect(consumer)["State"]["Pid"], pids[1])

        for name in (producer, consumer):
            run("podman", "stop", "--time=60", name)
            self.assertEqual(inspect(name)["State"]["ExitCode"], 0)

    def test_the_image_has_the_cuda_backend_and_what_nvcodec_needs(self):
        script = """
            cudaipc doctor
            ldd /usr/lib/*/gstreamer-1.0/libgstcudaipc.so
            python3 -c 'import ctypes, os
nvrtc, program = ctypes.CDLL(os.environ["GST_CUDA_NVRTC_LIBNAME"]), ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void f() {}", None, 0, None, None)
print("NVRTC returned", nvrtc.nvrtcCompileProgram(program, 0, None))'
        """
        said = run("podman", "run", "--rm", "--network=none", IMAGE, "sh", "-c", script)
        self.assertRegex(said, r"(?m)^ok +host memory")
        self.assertRegex(said, r"(?m)^ok +plugin")
        self.assertRegex(said, r"driver .*libcuda\.so\.1")
        self.assertIn("libgstcuda-1.0.so.0 => /", said)
        self.assertIn("NVRTC returned 0\n", said)

    def test_compose_restarts_a_killed_producer_and_the_consumer_carries_on(self):
        socket = self.directory / "podman.socket"
        service = subprocess.Popen(
            ["podman", "system", "service", "--time=0", f"unix://{socket}"],
            stderr=subprocess.DEVNULL,
        )
        self.addCleanup(service.wait)
        self.addCleanup(service.terminate)
        self.wait_until(socket.exists, "Podman's service")
        # Compose looks for the images that it would have built under these names.
        images = [f"{self.name}-producer", f"{self.name}-consumer"]
        run("podman", "tag", IMAGE, *images)
        self.addCleanup(run, "podman", "untag", IMAGE, *images)

        compose = ["docker-compose", f"--host=unix://{socket}", f"--project-name={self.name}"]
        compose += [f"--file={FILES / name}" for name in ("compose.yaml", "compose.host.yaml")]
        self.addCleanup(run, *compose, "down", "--volumes", "--timeout=0")
        run(*compose, "up", "--detach", "--no-build", "--pull=never")
        self.check_a_crash_and_a_stop(f"{self.name}-producer-1", f"{self.name}-consumer-1")

    def test_the_pod_restarts_a_killed_producer_and_the_consumer_carries_on(self):
        manifest = self.directory / "pod.yaml"
        manifest.write_text(
            (FILES / "pod.yaml")
            .read_text()
            .replace("image: gst-cudaipc", f"image: {IMAGE}")
            .replace("name: camera", f"name: {self.name}")
            .replace("name: sockets", f"name: {self.name}")
        )
        self.addCleanup(run, "podman", "volume", "rm", "--force", self.name)
        self.addCleanup(run, "podman", "pod", "rm", "--force", "--ignore", "--time=0", self.name)
        run("podman", "kube", "play", "--network=none", manifest)
        self.check_a_crash_and_a_stop(f"{self.name}-producer", f"{self.name}-consumer")
