# SPDX-License-Identifier: LGPL-2.1-or-later
"""With every default a file arrives whole, and a camera is never held up."""

import time

from support import (
    BACKEND,
    COMMAND,
    AppTest,
    cudaipc,
    grey_of,
    needs_elements,
    only_on,
    publish_grey,
    wait_until,
)

FRAMES = 40
PICTURES = "video/x-raw,format=GRAY8,width=8,height=8,framerate=100/1"


@needs_elements("videotestsrc", "rawvideoparse")
class Files(AppTest):
    def setUp(self):
        super().setUp()
        self.original = self.directory / "original"
        self.original.write_bytes(b"".join(bytes([n]) * 64 for n in range(FRAMES)))

    def play(self):
        producer = self.launch(
            f"filesrc location={self.original} blocksize=64 ! "
            f"rawvideoparse format=gray8 width=8 height=8 framerate=100/1 ! {self.plain_sink()}"
        )
        wait_until(lambda: "waits for" in self.text_of(producer), "the sink to say that it waits")
        return producer

    def plain_sink(self, at=""):
        return f"cudapoolsink address={self.address}{at} backend={BACKEND}"

    def plain_consumer(self, at="", **options):
        return self.consumer(at, lossless=None, **options)

    def element_stage(self):
        return self.launch(f"cudapoolsrc address={self.address} ! {self.plain_sink('2')}")

    def python_stage(self, source="", sink="2"):
        return self.python(f"""
            with cudaipc.Consumer(address + {source!r}, connection_timeout=60) as frames:
                with cudaipc.Producer(address + {sink!r}, backend=backend) as out:
                    for frame in frames:
                        out.forward(frame)
        """)

    def test_a_late_and_slow_recorder_with_only_an_address_gets_the_file(self):
        producer, copy = self.play(), self.directory / "copy"
        time.sleep(0.5)
        recorder = f"cudapoolsrc address={self.address} ! identity sleep-time=30000"
        self.output_of(self.launch(f"{recorder} ! filesink location={copy}"))
        self.output_of(producer)
        self.assertEqual(copy.read_bytes(), self.original.read_bytes())

    def test_a_late_consumer_behind_two_stages_may_pause_for_longer_than_a_camera_allows(self):
        processes = self.play(), self.element_stage(), self.python_stage("2", "3")
        wait_until(lambda: "waits for" in self.text_of(processes[2], "err"), "the last stage")
        got = []
        for frame in self.plain_consumer("3"):
            got.append(grey_of(frame))
            frame.release()
            time.sleep(6 if len(got) == 2 and BACKEND == "host" else 0.01)
        self.assertEqual(got, list(range(FRAMES)))
        for process in processes:
            self.output_of(process)

    def test_a_program_says_that_its_stream_is_a_file(self):
        producer = self.producer(live=False)
        with self.assertRaises(TimeoutError):
            producer.publish_bytes(b"early", "a/b", timeout=0.05)
        consumer = self.plain_consumer(window=2)
        for value in range(2):
            publish_grey(producer, value)
        with self.assertRaises(TimeoutError):
            producer.publish_copy(memoryview(bytes(64)).cast("B", (8, 8)), "GRAY8", timeout=0.05)
        self.assertEqual([grey_of(consumer.receive(10)) for _ in range(2)], [0, 1])

    def test_a_stage_that_has_begun_with_a_frame_of_its_own_still_waits(self):
        first, frames = self.link({"live": False})
        stage = self.producer("2")
        publish_grey(stage, 0)
        publish_grey(first, 1)
        with self.assertRaises(TimeoutError):
            stage.forward(frames.receive(10), timeout=0.05)

    @needs_elements("compositor")
    def test_a_file_that_is_mixed_with_a_camera_is_live_and_one_mixed_with_a_file_is_not(self):
        for is_live in (True, False):
            first = self.producer(f"{is_live}", live=False, rate=100)
            self.launch(
                f"compositor name=mix ! {self.plain_sink(f'{is_live}2')} "
                f"videotestsrc is-live={is_live} ! {PICTURES} ! mix. "
                f"cudapoolsrc address={self.address}{is_live} timestamp-mode=original ! mix."
            )
            for value in range(4):
                publish_grey(first, value)
            self.plain_consumer(f"{is_live}2").receive(60)
            self.assertEqual(self.losslessness(f"{is_live}2"), [not is_live])

    def test_who_is_lossless(self):
        self.producer(live=False)
        self.producer("live")
        self.producer("forbids", live=False, allow_lossless=False)
        for at, options, wanted in (
            ("", {}, True),
            ("", {"max_rate": 5}, False),
            ("", {"buffer_size": 3}, False),
            ("live", {}, False),
            ("forbids", {}, False),
        ):
            with self.subTest(at=at, **options), self.plain_consumer(at, **options):
                self.assertEqual(self.losslessness(at), [wanted])
            wait_until(lambda at=at: not cudaipc.stat(self.address + at)["consumers"])
        with cudaipc.Cameras([self.address]):
            self.assertEqual(self.losslessness(""), [False])

    def losslessness(self, at):
        joined = wait_until(lambda: cudaipc.stat(self.address + at)["consumers"], "a consumer")
        return [consumer["lossless"] for consumer in joined]

    @only_on("host")
    @needs_elements("jpegenc")
    def test_a_snapshot_of_a_file_is_lossy(self):
        producer = self.producer(live=False, min_clients=0)
        publish_grey(producer, 1)
        taker = self.spawn(COMMAND, "snapshot", self.address, self.directory / "now.jpg")
        self.assertEqual(self.losslessness(""), [False])
        wait_until(lambda: publish_grey(producer, 2) or taker.poll() is not None, "the picture")
        self.output_of(taker)

    def test_a_camera_waits_for_nobody_also_behind_stages(self):
        self.launch(f"videotestsrc is-live=true ! {PICTURES} ! {self.plain_sink()}")
        wait_until(lambda: self.status(None).get("frames"), "frames with no consumer")
        self.element_stage()
        self.python_stage("2", "3")
        self.plain_consumer("3").receive(60)
        self.assertEqual([self.losslessness(at) for at in ("", "2", "3")], [[False]] * 3)
        before = cudaipc.stat(self.address + "3")["frames"]
        wait_until(lambda: cudaipc.stat(self.address + "3")["frames"] > before + 50, "frames", 4)
