# SPDX-License-Identifier: LGPL-2.1-or-later
"""Finding streams, and reading a graph from them: the command, Python and the device provider."""

import json
import os
import re
import signal
import socket
import time

from support import (
    COMMAND,
    AppTest,
    cudaipc,
    needs_program,
    only_on,
    publish_grey,
    wait_until,
)


class Directory(AppTest):
    def setUp(self):
        super().setUp()
        self.streams = self.directory / "my streams"
        self.streams.mkdir()
        self.address = f"{self.streams}/cam"

    def stat(self, *arguments, status=0):
        return self.output_of(self.spawn(COMMAND, "stat", *arguments), status)

    def listed(self, *arguments, status=0):
        readings = json.loads(self.stat("--json", *arguments, status=status))
        return [(os.path.basename(reading["address"]), reading["ok"]) for reading in readings]

    def leave_stale_socket(self, at):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dead:
            dead.bind(self.address + at)


class Finding(Directory):
    def test_a_directory_and_a_glob_give_its_streams_without_the_lock_files(self):
        self.producer("2"), self.producer("1"), self.producer("3.lock")
        (self.streams / "left behind.lock").touch()
        expected = [("cam1", True), ("cam2", True), ("cam3.lock", True)]
        self.assertEqual(self.listed(*sorted(self.streams.iterdir())), expected)
        (self.streams / "notes").write_text("no socket")
        self.assertEqual(self.listed(self.streams), expected)
        self.assertEqual(self.listed(f"{self.streams}/"), expected)
        self.assertEqual(self.listed(f"{self.address}1.lock"), expected[:1])

    def test_an_empty_directory_and_a_dead_producer_are_problems(self):
        self.assertIn("no socket in the directory", self.stat(self.streams, status=1))
        self.assertEqual(cudaipc.discover(self.streams), {})
        self.leave_stale_socket("1")
        self.producer("2")
        self.assertEqual(self.listed(self.streams, status=1), [("cam1", False), ("cam2", True)])
        self.assertEqual(list(cudaipc.discover(self.streams)), [f"{self.address}2"])

    def test_watch_sees_streams_come_to_a_directory(self):
        watch = self.spawn(COMMAND, "stat", self.streams, "--json", "--watch=0.02")
        wait_until(lambda: "no socket" in self.text_of(watch))
        self.producer()
        wait_until(lambda: '"ok":true' in self.text_of(watch))

    def test_frozen_producers_share_one_timeout_and_hide_no_other(self):
        child = self.python("""
            producers = [cudaipc.Producer(f"{address}{n}", backend="host") for n in range(40)]
            signal.pause()
        """)
        wait_until(lambda: len(cudaipc.discover(self.streams)) == 40)
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        self.producer("z")
        start = time.monotonic()
        self.assertEqual(list(cudaipc.discover(self.streams, timeout=1)), [f"{self.address}z"])
        self.assertLess(time.monotonic() - start, 20)

    def test_python_gives_what_the_command_does(self):
        self.link(name="detector")
        status = self.status()
        self.assertEqual(status["consumers"][0]["name"], "detector")
        self.assertEqual(cudaipc.stat(self.streams / "cam"), status)
        self.assertEqual(cudaipc.discover(bytes(self.streams)), {self.address: status})

    def test_python_names_what_is_wrong(self):
        with self.assertRaisesRegex(cudaipc.NoProducerError, "there is no socket file"):
            cudaipc.stat(self.address)
        with self.assertRaisesRegex(ValueError, "is a directory; use cudaipc.discover"):
            cudaipc.stat(self.streams)
        with self.assertRaisesRegex(ValueError, "is no directory"):
            cudaipc.discover(self.address)
        with self.assertRaisesRegex(ValueError, "timeout is 0"):
            cudaipc.stat(self.address, timeout=0)

    def test_options_may_follow_addresses_and_end_at_two_dashes(self):
        self.producer()
        self.assertEqual(self.listed(self.address, "--timeout=60"), [("cam", True)])
        self.assertEqual(self.listed("--", "--watch", status=1), [("--watch", False)])
        for word, why in {"-xy": "invalid option -- 'x'", "--json=1": "doesn't allow"}.items():
            refused = self.spawn(COMMAND, "stat", self.address, word)
            self.assertIn(why, self.output_of(refused, 2, "err"))


class Graph(Directory):
    def test_a_forwarded_graph_can_be_read_from_its_directory(self):
        camera, frames = self.link(name="detector")
        bystander = self.consumer(name="detector", lossless=False)
        wait_until(lambda: bystander.stats.peers == 1)
        detector = self.producer("-boxes")
        self.relay_to_nobody("-boxes", "-out")
        self.assertTrue(detector.wait_for_consumers(1, 60))
        publish_grey(camera, 1)
        detector.forward(frames.receive(60))
        wait_until(
            lambda: cudaipc.discover(self.streams).get(f"{self.address}-out", {}).get("frames")
        )

        source, boxes, out = cudaipc.discover(self.streams).values()
        self.assertEqual(source["upstreams"], [])
        self.assertEqual(len({consumer["id"] for consumer in source["consumers"]}), 2)
        for before, stage in (source, boxes), (boxes, out):
            (consumer,) = (c for c in before["consumers"] if c["lossless"])
            self.assertEqual(
                stage["upstreams"], [{"address": before["address"], "id": consumer["id"]}]
            )
            self.assertEqual({consumer["version"], stage["version"]}, {cudaipc.__version__})
        text, number = self.stat(self.streams), boxes["upstreams"][0]["id"]
        self.assertIn(f"upstream  {self.address}, as its consumer with id {number}\n", text)
        self.assertIn(f"id {number}, version {cudaipc.__version__}", text)

    def relay_to_nobody(self, first, second):
        self.start(
            f'cudapoolsrc address="{self.address}{first}" lossless=true connection-timeout=60 ! '
            f'cudapoolsink address="{self.address}{second}" sync=false async=false'
        ).expect("cudaipc-connected")

    def test_an_upstream_is_absolute_and_goes_with_its_connection(self):
        camera, stage = self.producer(), self.producer("-out")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.streams)
        with cudaipc.Consumer("./cam", lossless=True) as frames:
            self.assertTrue(camera.wait_for_consumers(1, 60))
            publish_grey(camera, 1)
            with frames.receive(60) as frame:
                stage.publish_bytes(b"result", "text/plain", like=frame)
            (upstream,) = cudaipc.stat("cam-out")["upstreams"]
            self.assertEqual(upstream["address"], os.path.realpath(self.address))
        wait_until(lambda: cudaipc.stat("cam-out")["upstreams"] == [])

    def test_hold_times_tell_the_slow_consumer_from_the_quick_one(self):
        camera, slow = self.link(name="slow")
        quick = self.consumer(name="quick")
        self.assertTrue(camera.wait_for_consumers(2, 60))

        def shown(name):
            return next(c for c in cudaipc.stat(self.address)["consumers"] if c["name"] == name)

        publish_grey(camera, 1)
        kept = slow.receive(60)
        quick.receive(60).release()
        wait_until(lambda: shown("quick")["holds"]["count"] == 1)
        age = shown("slow")["oldest_hold"]
        wait_until(lambda: shown("slow")["oldest_hold"] > 2 * age + 0.2)
        self.assertEqual(
            (shown("slow")["holds"]["count"], shown("quick")["oldest_hold"]), (0, None)
        )
        kept.release()
        wait_until(lambda: shown("slow")["holds"]["count"] == 1)
        self.assertGreater(shown("slow")["holds"]["seconds"], age + 0.2)
        self.assertLess(shown("quick")["holds"]["seconds"], age)


@only_on("host")
@needs_program("gst-device-monitor-1.0")
class Devices(Directory):
    def monitor(self, *arguments):
        path = f"{self.directory}/absent::{self.streams}"
        command = "stdbuf", "-oL", "gst-device-monitor-1.0", *arguments
        return self.spawn(*command, env={"CUDAIPC_PATH": path})

    def test_the_monitor_lists_each_stream_with_its_class_caps_and_element(self):
        publish_grey(self.producer(), 1)
        self.producer("-sound").publish_bytes(b"x", "audio/x-opus")
        self.leave_stale_socket("-dead")
        text = self.output_of(self.monitor("Video/Source"))
        self.assertRegex(
            text, r"name +: cam\n\s*class +: Video/Source\n\s*caps +: video/x-raw.*GRAY8"
        )
        self.assertRegex(text, r"gst-launch-1.0 cudapoolsrc address=.*streams/cam\W")
        self.assertNotRegex(text, "cam-sound|cam-dead")
        self.assertRegex(self.output_of(self.monitor("Audio/Source")), r"name +: cam-sound\n")

    def test_the_monitor_follows_a_stream_that_comes_changes_and_goes(self):
        publish_grey(self.producer("-first"), 1)
        camera = self.producer()
        monitor = self.monitor("--follow", "Video/Source")
        wait_until(lambda: "cam-first" in self.text_of(monitor))

        def events():
            return re.findall(r"Device (\w+):\s+name +: cam\n", self.text_of(monitor))

        camera.publish_bytes(b"x", "video/x-h264")
        wait_until(lambda: events() == ["found"])
        camera.publish_bytes(b"x", "video/x-h265")
        wait_until(lambda: events() == ["found", "removed", "found"])
        camera.close()
        wait_until(lambda: events() == ["found", "removed"] * 2)
        self.assertRegex(self.text_of(monitor), "(?s)video/x-h264.*video/x-h265")
        self.assertEqual(self.text_of(monitor).count(": cam-first\n"), 1)
