# SPDX-License-Identifier: LGPL-2.1-or-later
"""cudaipc stat and cudaipc doctor."""

import json
import os
import signal
import sys

from support import (
    BACKEND,
    BUILD,
    COMMAND,
    TARGET,
    AppTest,
    cudaipc,
    has_element,
    needs_program,
    only_on,
    publish_grey,
    wait_until,
)

HOSTILE = 'a"\\\n\x1b[2J\u202e\udcff'
ESCAPED = 'a"\\\\x0a\\x1b[2J\\xe2\\x80\\xae\\xff'


class Stat(AppTest):
    def stat(self, *arguments, status=0):
        return self.output_of(self.spawn(COMMAND, "stat", *arguments), status)

    def test_it_shows_the_stream_the_pool_and_each_consumer_and_takes_no_frames(self):
        producer, consumer = self.link(
            producer={"max_clients": 1, "rate": 25}, name="detector", lossless=False, buffer_size=1
        )
        for value in range(3):
            publish_grey(producer, value)
        wait_until(lambda: consumer.stats.skipped == 2)
        frame = consumer.receive(10)
        wait_until(lambda: producer.stats.held == 1)

        status = self.status()
        caps = "video/x-raw, format=GRAY8, width=8, height=8, framerate=25/1"
        self.assertEqual((status["caps"], status["backend"]), (caps, BACKEND))
        self.assertEqual((status["frames"], status["copied"], status["held"]), (3, 3, 1))
        self.assertEqual(status["pool_bytes"], producer.stats.pool_bytes)
        self.assertTrue(status["rate"] > 0 and 0 < status["age"] < 60)
        (shown,) = status["consumers"]
        self.assertEqual((shown["name"], shown["held"], shown["skipped"]), ("detector", 1, 2))

        text = self.stat(self.address)
        self.assertIn(caps, text)
        self.assertRegex(text, r"'detector' \(uid \d+, lossy\): holds 1 of 8, \d frames, 2 skipped")
        self.assertEqual((frame.sequence, producer.stats.skipped, producer.stats.peers), (3, 2, 1))

    def test_an_absent_producer_fails_without_hiding_the_others(self):
        self.producer()
        absent = f"{self.address}.absent"
        first, second = json.loads(self.stat("--json", absent, self.address, status=1))
        self.assertEqual((first["address"], first["ok"]), (absent, False))
        self.assertIn("no producer at", first["problem"])
        self.assertEqual((second["ok"], second["caps"], second["age"]), (True, None, None))

    def test_max_age_passes_only_while_frames_are_fresh(self):
        producer = self.producer()
        self.assertIn("no frame yet", self.stat("--max-age", "60", self.address, status=1))
        publish_grey(producer, 1)
        self.assertNotIn("PROBLEM", self.stat("--max-age=60", self.address))
        self.assertIn("older than", self.stat("--max-age=0.00001", self.address, status=1))

    def test_a_frozen_producer_fails_after_the_timeout(self):
        child = self.python("producer = cudaipc.Producer(address, backend='host'); signal.pause()")
        wait_until(lambda: self.status(None)["ok"])
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        self.assertIn("does not answer", self.stat("--timeout", "0.2", self.address, status=1))

    def test_watch_follows_a_producer_that_starts_later(self):
        watch = self.spawn(COMMAND, "stat", "--json", "--watch=0.02", self.address)
        wait_until(lambda: '"ok":false' in self.text_of(watch))
        publish_grey(self.producer(), 1)
        wait_until(lambda: '"frames":1,' in self.text_of(watch))
        for line in self.text_of(watch).split("\n")[:-1]:
            self.assertEqual(json.loads(line)[0]["address"], self.address)

    def test_text_from_peers_is_escaped(self):
        producer, _ = self.link(name=HOSTILE)
        quoted = 'a/b,c="{}"'.format
        producer.publish_bytes(b"x", quoted(HOSTILE.removeprefix('a"')))
        status = self.status()
        self.assertEqual(status["caps"], quoted(ESCAPED.removeprefix('a"')))
        self.assertEqual(status["consumers"][0]["name"], ESCAPED)
        text = self.stat(self.address, f"{self.directory}/{HOSTILE}", status=1)
        self.assertEqual(text.count(ESCAPED.removeprefix('a"')), 4)
        self.assertNotRegex(text, "[\x1b\u202e]")

    def test_bad_usage_is_named(self):
        for message, arguments in {
            "no command": [],
            "unknown command 'top'": ["top"],
            "needs an address": ["stat"],
            "unrecognized option '--jsn'": ["stat", "--jsn", self.address],
            r"unrecognized option '--\x1b[2J'": ["stat", "--\x1b[2J"],
            "'--max-age' requires an argument": ["stat", "--max-age"],
            "--max-age needs a positive number of seconds, not ''": ["stat", "--max-age="],
            "not 'nan'": ["stat", "--watch=nan", self.address],
            "not '2s'": ["stat", "--timeout", "2s", self.address],
            "takes no arguments": ["doctor", "now"],
        }.items():
            with self.subTest(message):
                self.assertIn(message, self.output_of(self.spawn(COMMAND, *arguments), 2, "err"))

    def test_help_and_version_are_printed(self):
        self.assertIn("--max-age", self.stat("--help"))
        self.assertEqual(self.stat("-h"), self.stat("--help"))
        overview = self.output_of(self.spawn(COMMAND, "--help"))
        self.assertRegex(overview, r"(?s)doctor +Checks.*snapshot +Saves.*stat +Shows")
        version = self.output_of(self.spawn(COMMAND, "--version"))
        self.assertEqual(version, f"cudaipc {cudaipc.__version__}\n")

    @only_on("host")
    def test_python_m_cudaipc_is_the_command(self):
        self.producer()
        for arguments, status, stream, expected in (
            (["stat", self.address], 0, "out", self.address),
            (["stat", self.address + "-absent"], 1, "out", "-absent"),
            (["frobnicate"], 2, "err", "unknown command"),
        ):
            env = {"LD_LIBRARY_PATH": "", "PATH": ""}
            command = self.spawn(sys.executable, "-m", "cudaipc", *arguments, env=env)
            self.assertIn(expected, self.output_of(command, status, stream))


class Doctor(AppTest):
    def doctor(self, status=None, **environment):
        return self.output_of(self.spawn(COMMAND, "doctor", env=environment), status)

    @only_on("cuda", "simulated")
    def test_a_frame_crosses_on_each_backend_and_gstreamer_is_optional(self):
        findings = self.doctor(0, PATH=str(self.directory))
        self.assertRegex(findings, r"ok +host memory .*read by another process")
        self.assertRegex(findings, r"ok +driver +supports CUDA \d+\.\d")
        self.assertRegex(findings, r"ok +GPU 0 .*GPU-[0-9a-f-]{36}.*read by another process")
        self.assertRegex(findings, r"ok +GPU 0 vmm .*read by another process")
        self.assertRegex(findings, r"skip +plugin +no gst-inspect-1.0")

    @only_on("simulated")
    def test_one_type_of_pool_is_enough_and_a_mig_instance_has_its_own_prefix(self):
        findings = self.doctor(0, PATH=str(self.directory), CUDAIPC_SIMULATED="no-pools mig")
        self.assertRegex(findings, r"warn +GPU 0 .*\(MIG-a0a0.*\n +fix: +use pool-type=vmm")
        self.assertRegex(findings, r"ok +GPU 0 vmm ")

    def test_without_a_gpu_it_fails_and_gives_the_fix(self):
        findings = self.doctor(1, CUDA_VISIBLE_DEVICES="")
        self.assertRegex(findings, r"ok +host memory")
        self.assertRegex(findings, r"FAIL +driver .*\n +fix: .*backend=host")

    @needs_program("gst-inspect-1.0")
    def test_a_plugin_that_gstreamer_cannot_find_fails_and_gives_the_fix(self):
        findings = self.doctor(
            1,
            GST_PLUGIN_PATH="",
            GST_PLUGIN_SYSTEM_PATH="",
            GST_REGISTRY=str(self.directory / "registry"),
        )
        self.assertRegex(findings, r"FAIL +plugin .*\n +fix: .*GST_PLUGIN_PATH")

    @needs_program("gst-inspect-1.0")
    def test_it_tells_when_nvcodec_would_take_the_name_and_its_fix_works(self):
        rival = {
            "GST_PLUGIN_PATH": f"{BUILD}/gst:{BUILD}/tests/apps",
            "GST_PLUGIN_SYSTEM_PATH": "",
            "GST_REGISTRY": str(self.directory / "registry"),
        }
        if TARGET == "cuda" and has_element("cudaupload"):
            rival = {}  # The real one is here.
        self.assertRegex(
            self.doctor(GST_TRACERS="", **rival),
            r"warn +cudaipcsink .*from nvcodec\n +fix: +export GST_TRACERS=cudaipc",
        )
        self.assertRegex(
            self.doctor(GST_TRACERS="cudaipc", **rival),
            r"ok +cudaipcsink +pipelines get ours, also beside nvcodec",
        )
