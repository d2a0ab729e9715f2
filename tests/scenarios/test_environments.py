# SPDX-License-Identifier: LGPL-2.1-or-later
"""Peers in other containers, under other uids, with other GPUs, or short of descriptors."""

import os
import shutil
import subprocess
import time

from harness import (
    BUILD,
    CUDA_MEMORY,
    TARGET,
    Scenario,
    isolated,
    only_on,
    stamp_caps,
    wait_until,
)

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
SIMULATED_UUIDS = [f"GPU-{x * 4}-{x * 2}-{x * 2}-{x * 2}-{x * 6}" for x in ("a0", "a1")]
SYSTEM_CAPS = "video/x-raw,format=RGBA,width=64,height=48"


class Users(Scenario):
    def setUp(self):
        super().setUp()
        self.need_namespaces()
        os.chown(self.directory, 0, 4000)
        self.directory.chmod(0o2777)
        # The build directory may be out of other users' reach.
        self.build = self.directory / "build"
        libraries = "lib/*.so.2", "tests/simulated/*.so.1"
        for pattern in ("tests/peer", "gst/*.so", *libraries):
            for path in BUILD.glob(pattern):
                copy = self.build / path.relative_to(BUILD)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)
        if os.path.exists(os.environ.get("GST_REGISTRY", "")):
            shutil.copy(os.environ["GST_REGISTRY"], self.build / "registry")

    def user(self, uid, isolate=True):
        libraries = [self.build / "tests/simulated"] if TARGET == "simulated" else []
        libraries += [self.build / "lib", os.environ.get("LD_LIBRARY_PATH", "/lib")]
        env = {
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "GST_PLUGIN_PATH": str(self.build / "gst"),
            "GST_REGISTRY": str(self.build / "registry"),
            "HOME": str(self.directory),
        }
        plain = ["setpriv", f"--reuid={uid}", "--regid=4000", "--clear-groups"]
        return {"prefix": isolated(uid) if isolate else plain, "env": env, "build": self.build}

    def test_both_ends_are_pid_1_with_different_uids_and_no_capabilities(self):
        producer = self.producer(**self.user(4001))
        consumer = self.consumer(check="hold=3", **self.user(4002))
        consumer.gets_frames(30)
        self.assertEqual((producer.expect("started"), consumer.expect("started")), (1, 1))
        self.assertEqual(producer.stats("sink")["clients"][0]["uid"], 4002)
        self.assertEqual(consumer.stats("src")["copied"], 0)

    def test_a_permission_error_fails_at_once_and_names_the_ids(self):
        self.producer("perms=0600", **self.user(4001))
        error = self.consumer(**self.user(4002)).take_error()
        self.assertIn("has owner 4001, group 4000 and mode 0600", error)
        self.assertIn("this process has uid 4002, gid 4000", error)

    def test_a_sink_that_may_not_write_the_directory_names_the_ids(self):
        self.directory.chmod(0o755)
        error = self.producer(**self.user(4001)).take_error()
        self.assertIn("has owner 0, group 4000 and mode 0755, and this process has uid 4001", error)

    def test_another_user_of_the_group_takes_over_from_a_producer_that_was_killed(self):
        self.producer(**self.user(4001, isolate=False)).kill()
        os.chmod(self.address + ".lock", 0o640)  # As the usual umask leaves it.
        self.producer(**self.user(4002, isolate=False))
        self.consumer(**self.user(4003)).gets_frames()

    def test_allowed_uids_admits_only_those_and_the_sinks_own(self):
        self.producer("allowed-uids=4002,4004", **self.user(4001))
        self.consumer(**self.user(4001)).gets_frames()
        self.consumer(**self.user(4002)).gets_frames()
        self.assertIn("uid 4003 is not allowed", self.consumer(**self.user(4003)).take_error())

    def test_an_abstract_socket_admits_only_the_sinks_own_uid(self):
        self.address = "@" + self.address
        self.producer(**self.user(4001, isolate=False))
        self.consumer(**self.user(4001, isolate=False)).gets_frames()
        error = self.consumer("allowed-uids=4001", **self.user(4002, isolate=False)).take_error()
        self.assertIn("add it to the sink's allowed-uids", error)


class Gpus(Scenario):
    def uuid(self):
        if TARGET == "simulated":
            return SIMULATED_UUIDS[0]
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).split()[0]

    @only_on("host")
    def test_with_no_gpu_auto_uses_host_memory_and_says_why(self):
        producer = self.producer("backend=auto", env=NO_GPU)
        self.consumer().gets_frames()
        self.assertRegex(producer.expect("warning"), "using host memory.*(driver|GPU:|CUDA)")
        self.assertEqual(producer.stats("sink")["backend"], "host")
        self.assertEqual(len(producer.all("warning")), 1)

    def test_backend_cuda_with_no_gpu_is_one_clear_error(self):
        producer = self.producer("backend=cuda", flags=["--bare"], env=NO_GPU)
        self.assertIn("backend=cuda needs a GPU", producer.take_error())

    @only_on("cuda", "simulated")
    def test_a_consumer_that_cannot_see_the_gpu_and_insists_is_told_its_uuid_and_the_fix(self):
        producer = self.producer()
        for insisting in ("io-mode=import", "backend=cuda", "cuda-device-id=0"):
            error = self.consumer(insisting, flags=["--bare"], env=NO_GPU).take_error()
            self.assertRegex(error, f"{self.uuid()}.*NVIDIA_VISIBLE_DEVICES")
        producer.gets_frames(10, "sink")

    @only_on("cuda", "simulated")
    def test_a_consumer_with_no_driver_gets_downloads_and_is_told_why_once(self):
        self.producer()
        (self.directory / "libcuda.so.1").write_text("not a library")
        env = {"LD_LIBRARY_PATH": f"{self.directory}:{os.environ.get('LD_LIBRARY_PATH', '/lib')}"}
        consumer = self.consumer(flags=["--bare"], env=env)
        consumer.gets_frames(30)
        (warning,) = consumer.all("warning")
        self.assertRegex(warning, f"{self.uuid()}.*no NVIDIA driver.*backend=host")

    @only_on("cuda", "simulated")
    def test_a_source_that_asks_for_host_memory_never_loads_cuda(self):
        producer = self.producer("min-clients=1")
        consumer = self.consumer("backend=host lossless=true", flags=["--bare"])
        consumer.gets_frames(30)
        self.assertNotIn("libcuda.so", consumer.proc("maps").read_text())
        self.assertEqual(consumer.all("warning"), [])
        self.assertEqual(producer.stats("sink")["clients"][0]["route"], "download")
        self.assertGreaterEqual(consumer.stats("src")["copied"], 30)

    @only_on("simulated")
    def test_a_gstreamer_cuda_that_cannot_load_the_driver_says_so(self):
        if not CUDA_MEMORY:
            self.skipTest("no gstreamer-cuda")
        # A driver that lacks one function, which only gstreamer-cuda asks for.
        driver = (BUILD / "tests/simulated/libcuda.so.1").read_bytes()
        lacking = driver.replace(b"cuTexObjectCreate", b"cuTexObjectAbsent")
        (self.directory / "libcuda.so.1").write_bytes(lacking)
        env = {"LD_LIBRARY_PATH": f"{self.directory}:{os.environ['LD_LIBRARY_PATH']}"}
        self.producer()
        error = self.consumer(flags=["--bare"], env=env).take_error()
        self.assertIn("gstreamer-cuda cannot load", error)

    @only_on("cuda", "simulated")
    def test_naming_another_gpu_is_an_error_that_names_both_with_io_mode_import(self):
        self.producer()
        error = self.consumer("cuda-device-id=1 io-mode=import").take_error()
        self.assertRegex(error, f"cuda-device-id=1 is (GPU-.*|no GPU), but .* on {self.uuid()}")

    @only_on("simulated")
    def test_ordinals_may_differ_between_the_two_sides(self):
        self.producer("cuda-device-id=1", caps=SYSTEM_CAPS)
        self.consumer(env={"CUDA_VISIBLE_DEVICES": "1,0"}).gets_frames()
        self.consumer("cuda-device-id=0", env={"CUDA_VISIBLE_DEVICES": "1"}).gets_frames()
        error = self.consumer("io-mode=import", env={"CUDA_VISIBLE_DEVICES": "0"}).take_error()
        self.assertRegex(error, f"on {SIMULATED_UUIDS[1]}.*sees only 0 .{SIMULATED_UUIDS[0]}")

    @only_on("simulated")
    def test_a_source_on_another_gpu_gets_cuda_memory_there_by_peer_access_or_by_upload(self):
        producer = self.producer()
        caps = " ! video/x-raw(memory:CUDAMemory)" if CUDA_MEMORY else ""
        for route, source, env in (
            ("peer", "cuda-device-id=1", {"CUDAIPC_SIMULATED": "peers"}),
            ("upload", "cuda-device-id=1", {}),
            ("upload", "", {"CUDA_VISIBLE_DEVICES": "1", "CUDAIPC_SIMULATED": "peers"}),
        ):
            consumer = self.consumer(f"{source}{caps}", "hold=3", ["--bare"], env=env)
            consumer.gets_frames(30)
            self.assertEqual(producer.stats("sink")["clients"][-1]["route"], route)
            self.assertEqual(len(consumer.all("warning")), 1)
            self.assertGreaterEqual(consumer.stats("src")["copied"], 30)


class Descriptors(Scenario):
    def setUp(self):
        super().setUp()
        if "undefined" in os.environ.get("CUDAIPC_TEST_SANITIZERS", ""):
            self.skipTest("UBSan needs descriptors of its own")

    def check_that_it_does_not_spin(self, peer):
        before = peer.cpu_seconds()
        time.sleep(1)
        self.assertLess(peer.cpu_seconds() - before, 0.5)

    def test_a_producer_with_none_left_refuses_only_the_new_client(self):
        producer = self.producer(source="fps=30")
        first = self.consumer()
        first.gets_frames()
        producer.ask("hog-fds")
        self.assertIn("out of file descriptors", self.consumer().take_error())
        self.assertIn("out of file descriptors", producer.expect("warning"))
        self.check_that_it_does_not_spin(producer)
        first.gets_frames()
        producer.ask("free-fds")
        self.consumer().gets_frames()

    def test_a_consumer_with_none_left_to_connect_gets_an_error_that_says_so(self):
        consumer = self.consumer()
        consumer.expect("started")
        consumer.ask("hog-fds")
        self.producer(source="fps=30")
        self.assertIn("out of file descriptors", consumer.take_error())
        self.check_that_it_does_not_spin(consumer)

    def test_a_consumer_with_none_left_for_the_pool_gets_an_error_that_says_so(self):
        held_back = f"{stamp_caps()} ! identity sync=true ! valve name=valve drop=true"
        producer = self.producer("async=false", "fps=30", held_back)
        consumer = self.consumer()
        consumer.expect("cudaipc-connected")
        # Setting up the rings takes descriptors for a moment. The stats wait for that to end.
        consumer.ask("hog-fds")
        consumer.stats("src")
        consumer.ask("hog-fds")
        producer.ask("set valve drop false")
        self.assertIn("out of file descriptors", consumer.take_error())
        self.check_that_it_does_not_spin(consumer)
        wait_until(lambda: producer.stats("sink")["held"] == 0)
