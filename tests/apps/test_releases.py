# SPDX-License-Identifier: LGPL-2.1-or-later
"""Today's code against the last release, which tools/build-release puts in CUDAIPC_RELEASED."""

import itertools
import json
import os
import re
import sys
import unittest.mock

from support import BACKEND, BUILD, TARGET, AppTest, cudaipc, main, needs_elements, wait_until

import harness  # isort: skip
from harness import OLD, RELEASED, env_for  # isort: skip

DIRECTIONS = [(OLD, BUILD), (BUILD, OLD)]
LIBRARY = BUILD / "lib/libcudaipc.so.1"

PUBLISH = """
    with cudaipc.Producer(address, backend=backend) as producer:
        assert producer.wait_for_consumers(1, 60)
        for value in range(200):
            pixels = memoryview(bytes([value]) * 64 * 48).cast("B", (48, 64))
            producer.publish_copy(pixels, "GRAY8", regions=[cudaipc.Region(1, 2, 3, value)])
            producer.publish_bytes(b"%d" % value, "text/plain")
    print(cudaipc.__version__)
"""
CONSUME = """
    with cudaipc.Consumer(address, lossless=True, connection_timeout=60) as consumer:
        for value in range(200):
            with consumer.receive(60) as frame:
                assert frame.tobytes() == bytes([value]) * 64 * 48
                assert frame.regions[0].height == value
            assert consumer.receive(60).tobytes() == b"%d" % value
        assert not list(consumer)
    print(cudaipc.__version__)
"""


@unittest.skipUnless(OLD.is_dir(), "no release in CUDAIPC_RELEASED")
class Releases(AppTest):
    def setUp(self):
        super().setUp()
        # The last release cannot import VMM blocks; test_routes.py has what it is told.
        environment = unittest.mock.patch.dict(os.environ, CUDAIPC_POOL_TYPE="")
        environment.start()
        self.addCleanup(environment.stop)

    def peer(self, build, pipeline):
        peer = self.start(pipeline, env=env_for(build), build=build)
        peer.expect("started")
        self.assertIn(str((build / "gst").resolve()), peer.proc("maps").read_text())
        return peer

    def stamps(self, build):
        return self.peer(build, f"stampsrc fps=200 ! {harness.stamp_caps()} ! {self.sink()}")

    def checker(self, build):
        source = self.src("lossless=true forward-eos=false")
        return self.peer(build, f"{source} ! stampsink name=check hold=3")

    def test_consumers_of_both_releases_follow_producers_of_each_in_turn(self):
        consumers = [self.checker(build) for build in (OLD, BUILD)]
        for build, ending in zip((OLD, BUILD, BUILD, OLD), itertools.cycle(("kill", "finish"))):
            producer = self.stamps(build)
            for consumer in consumers:
                consumer.gets_frames(50)
                self.assertEqual(consumer.stats("src")["copied"], 0)
            if ending == "kill":
                producer.kill()
            else:
                producer.ask("state null")

    @needs_elements("filesrc")
    def test_a_file_crosses_between_the_elements_whole(self):
        (original := self.directory / "in").write_bytes(os.urandom(3_000_000))
        for (first, second), block in itertools.product(DIRECTIONS, (1316, 100_000)):
            ends = {
                first: f"filesrc location={original} blocksize={block}"
                f" ! {self.sink('min-clients=1')}",
                second: f"{self.src('lossless=true')} ! filesink location={self.directory}/out",
            }
            processes = [
                self.spawn("gst-launch-1.0", *pipeline.split(), env=env_for(build))
                for build, pipeline in ends.items()
            ]
            for process in processes:
                self.output_of(process)
            self.assertEqual((self.directory / "out").read_bytes(), original.read_bytes())

    def test_python_programs_share_frames_and_bytes(self):
        for first, second in DIRECTIONS:
            ends = (
                self.python(PUBLISH, env=env_for(first)),
                self.python(CONSUME, env=env_for(second)),
            )
            self.assertEqual(len({self.output_of(end) for end in ends}), 2)

    def test_a_c_program_receives_from_the_elements(self):
        white = (
            "videotestsrc num-buffers=5 pattern=white ! video/x-raw,format=RGB,width=64,height=48"
        )
        for first, second in DIRECTIONS:
            pipeline = f"{white} ! {self.sink('min-clients=1')}"
            producer = self.spawn("gst-launch-1.0", *pipeline.split(), env=env_for(first))
            wait_until(lambda: os.path.exists(self.address))
            consumer = self.spawn(second / "examples/consume", self.address, env=env_for(second))
            self.assertEqual(self.output_of(consumer).count("64x48"), 5)
            self.output_of(producer)

    def test_each_command_shows_the_others_status(self):
        for first, second in DIRECTIONS:
            producer, consumer = self.stamps(first), self.checker(second)
            consumer.gets_frames()
            command = second / "tools/command/cudaipc", "stat", "--json", self.address
            status = json.loads(self.output_of(self.spawn(*command, env=env_for(second))))[0]
            self.assertEqual([c["window"] for c in status["consumers"]], [8])
            today = cudaipc.stat(self.address)
            old = today if first == OLD else today["consumers"][0]
            self.assertEqual((old["version"], old["fence_waits"]), ("1.0", None))
            consumer.finish()
            producer.ask("state null")

    def test_the_released_c_tests_pass_with_todays_library(self):
        program = OLD / "tests/apps/test-api"
        env = {**env_for(BUILD), "LD_DEBUG": "libs"}
        process = self.spawn(program, self.address, BACKEND, env=env)
        written = (RELEASED / "tests/apps/test_api.c").read_text().count("  RUN(")
        self.assertEqual(self.output_of(process).count("passed "), written)
        self.assertIn(f"calling init: {LIBRARY}", self.text_of(process, "err"))

    def test_the_released_python_tests_pass_with_todays_package_and_library(self):
        names = ["arrays", "command", "elements", "python", "python_process"]
        names += {"host": [], "simulated": ["contexts"], "cuda": ["contexts", "gpu_streams"]}[
            TARGET
        ]

        def start(name):
            script = RELEASED / f"tests/apps/test_{name}.py"
            tests = set(re.findall(r"def (test_\w+)", script.read_text()))
            # It expects the error that a consumer on another GPU used to get in place of frames.
            tests.discard("test_a_consumer_finds_the_producers_gpu_under_its_own_ordinal")
            # It can close its second consumer before its thread has seen it, and then waits a
            # minute for that thread. Today's test of this name makes the same calls and checks.
            tests.discard("test_waiting_for_consumers_lets_another_thread_publish")
            return self.spawn(sys.executable, script, *tests)

        for process in [start(name) for name in names]:
            self.assertRegex(self.output_of(process), r"(?m)^ok 1 ")

    def test_the_released_package_works_on_todays_library(self):
        env = {**env_for(OLD), "LD_PRELOAD": str(LIBRARY)}
        ends = self.python(PUBLISH, env=env), self.python(CONSUME, env=env)
        self.assertEqual({self.output_of(end) for end in ends}, {cudaipc.__version__ + "\n"})


if __name__ == "__main__":
    main()
