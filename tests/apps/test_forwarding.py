# SPDX-License-Identifier: LGPL-2.1-or-later
"""Stages that pass frames on: in Python and as elements, with slow neighbours, and killed."""

import gc
import os
import signal
import threading
import time
from pathlib import Path

from support import (
    AppTest,
    cudaipc,
    grey_of,
    needs_elements,
    picture,
    publish_grey,
    wait_until,
)

RELAY = """
    with cudaipc.Producer(address + "{1}", backend=backend) as results:
        assert results.wait_for_consumers(1, 60)
        with cudaipc.Consumer(address + "{0}", lossless=True, connection_timeout=60) as frames:
            for frame in frames:
                results.forward(frame, meta={{"{1}": frame.sequence}})
        print(results.stats.copied)
"""


def open_pools():
    links = []
    for entry in Path("/proc/self/fd").iterdir():
        try:
            links.append(os.readlink(entry))
        except FileNotFoundError:
            continue
    return [link for link in links if "memfd:cudaipc" in link]


class Stage(AppTest):
    """A camera and a stage in this process. The stage's consumers are each test's own."""

    def setUp(self):
        super().setUp()
        self.camera, self.frames = self.link({"rate": 25})
        self.results = self.producer("b")

    def join(self, **options):
        count = self.results.stats.peers
        consumer = self.consumer("b", **options)
        self.assertTrue(self.results.wait_for_consumers(count + 1, 60))
        return consumer

    def pass_on(self, value, **added):
        publish_grey(self.camera, value)
        self.results.forward(self.frames.receive(10), **added)


class Forwarding(Stage):
    def test_a_frame_keeps_its_pixels_times_and_format_and_gains_what_is_added(self):
        viewer = self.join()
        first, second = cudaipc.Region(1, 2, 3, 4, "a"), cudaipc.Region(5, 6, 7, 8, "b", 0.5, 9)
        self.camera.publish_copy(
            picture(6, 4, 3), "RGB", pts=70, duration=8, regions=[first], meta={"n": 1, "m": 2}
        )
        frame = self.frames.receive(10)
        self.results.forward(frame, regions=[second], meta={"m": [3], "k": "x"})
        got = viewer.receive(10)
        self.assertEqual(got.tobytes(), picture(6, 4, 3).tobytes())
        for field in ("format", "width", "height", "rate", "pts", "duration", "clock_time"):
            self.assertEqual(getattr(got, field), getattr(frame, field), field)
        self.assertEqual((got.regions, got.meta), ((first, second), {"n": 1, "m": [3], "k": "x"}))
        self.assertEqual((self.results.stats.copied, self.results.stats.pool_bytes), (0, 0))

    def test_a_frame_is_held_at_its_producer_until_the_last_consumer_behind_has_released_it(self):
        viewers = self.join(), self.join()
        self.pass_on(1)
        held = [viewer.receive(10) for viewer in viewers]
        for frame in held:
            for value in range(100, 120):
                publish_grey(self.camera, value)
                self.frames.receive(10).release()
            self.assertEqual((grey_of(frame), self.camera.stats.held), (1, 1))
            frame.release()
        # With no further call on the stage's producer.
        wait_until(lambda: self.camera.stats.held == 0)

    def test_one_process_may_have_a_frame_directly_and_by_way_of_two_stages(self):
        viewer = self.join()
        other, other_viewer = self.link(at="c")
        for value in range(20):
            publish_grey(self.camera, value)
            frame = self.frames.receive(10)
            for producer in (self.results, other):
                producer.forward(frame)
            seen = [frame, viewer.receive(10), other_viewer.receive(10)]
            self.assertEqual([grey_of(one) for one in seen], [value] * 3)
        self.assertEqual(self.results.stats.copied + other.stats.copied, 0)

    def test_one_stage_forwards_from_several_producers_of_different_formats(self):
        viewer = self.join()
        links = [self.link(at=f"camera{n}") for n in range(3)]
        for turn in range(30):
            camera, frames = links[turn % 3]
            pixels = picture(4 + turn % 3, 6, 3, seed=turn)
            camera.publish_copy(pixels, "RGB")
            self.results.forward(frames.receive(10), meta={"camera": turn % 3})
            got = viewer.receive(10)
            self.assertEqual((got.tobytes(), got.meta), (pixels.tobytes(), {"camera": turn % 3}))
        self.assertEqual(self.results.stats.copied, 0)

    def test_packets_are_forwarded_in_their_shared_slots(self):
        viewer = self.join()
        packets = [b"%d" % n * (n % 7) for n in range(500)]
        for packet in packets:
            self.camera.publish_bytes(packet, "text/plain")
            self.results.forward(self.frames.receive(10))
        self.assertEqual([viewer.receive(10).tobytes() for _ in packets], packets)
        self.assertEqual(self.results.stats.copied, 0)

    def test_pools_that_the_first_producer_retires_are_let_go_all_along(self):
        viewer = self.join()
        for size in range(8, 108):
            self.camera.publish_copy(picture(size, 8), "GRAY8")
            self.results.forward(self.frames.receive(10))
            self.assertEqual(viewer.receive(10).height, size)
        wait_until(lambda: viewer.stats.pool_bytes <= self.camera.stats.pool_bytes <= 3 * 107 * 512)
        self.camera.close()
        self.assertEqual(list(self.frames), [])
        gc.collect()
        wait_until(lambda: viewer.stats.pool_bytes == 0 and not open_pools())

    def test_only_a_received_frame_is_forwarded(self):
        publish_grey(self.camera, 1)
        frame = self.frames.receive(10)
        for other in (frame.copy(), self.results.borrow("GRAY8", 8, 8)):
            self.assertRaisesRegex(ValueError, "only a received frame", self.results.forward, other)
        self.assertRaisesRegex(TypeError, "bytes is no received", self.results.forward, b"")
        frame.release()
        self.assertRaisesRegex(ValueError, "released", self.results.forward, frame)


class SlowConsumers(Stage):
    def test_hoarders_cost_no_copy_and_starve_neither_the_stage_nor_its_neighbour(self):
        prompt = self.join()
        hoards = {}
        for value in range(100):
            # They join at different times, and so hold different frames.
            if value in (0, 20, 40):
                hoards[self.join(lossless=False)] = []
            self.pass_on(value)
            self.assertEqual(grey_of(prompt.receive(10)), value)
            for hoarder, kept in hoards.items():
                kept += [hoarder.receive(10)] if len(kept) < 8 else []
        for start, kept in zip((0, 20, 40), hoards.values(), strict=True):
            self.assertEqual([grey_of(frame) for frame in kept], list(range(start, start + 8)))
        self.assertEqual((self.results.stats.copied, self.frames.stats.skipped), (0, 0))
        # The newest frame is still kept for each of them.
        self.assertEqual(self.results.stats.skipped, 91 + 71 + 51)
        (stage,) = cudaipc.stat(self.address)["consumers"]
        self.assertEqual((stage["held"], stage["passed_on"]), (0, 3 * 8 + 1))

    def test_hoarders_leave_a_stage_room_for_its_batch(self):
        hoard = []
        for hoarder in (self.join(lossless=False, buffer_size=8) for _ in range(3)):
            for _ in range(2):
                for value in range(5):
                    publish_grey(self.camera, value)
                batch = [self.frames.receive(10) for _ in range(5)]
                while batch:
                    self.results.forward(batch.pop(0))
                hoard.append(hoarder.receive(10))
        self.assertEqual((self.results.stats.copied, self.frames.stats.skipped), (0, 0))

    def test_a_lossy_consumer_that_is_only_slow_costs_no_copy(self):
        slow = self.join(lossless=False)
        self.pass_on(0)
        in_use = slow.receive(10)
        for value in range(1, 30):
            self.pass_on(value)
            wait_until(lambda v=value: slow.stats.skipped == max(v - 3, 0))
        self.assertEqual((grey_of(in_use), self.results.stats.copied), (0, 0))

    def test_a_lossless_consumer_that_is_behind_is_waited_for_and_not_copied_for(self):
        behind = self.join()
        for value in range(8):
            self.pass_on(value)
        publish_grey(self.camera, 8)
        frame = self.frames.receive(10)
        self.assertRaises(TimeoutError, self.results.forward, frame, timeout=0.2)
        self.assertEqual(grey_of(behind.receive(10)), 0)
        self.results.forward(frame, timeout=1)
        self.assertEqual([grey_of(behind.receive(10)) for _ in range(8)], list(range(1, 9)))
        self.assertEqual(self.results.stats.copied, 0)

    def test_a_lossless_consumer_that_keeps_more_than_the_stages_window_costs_no_copy(self):
        keeper, kept = self.join(window=16), []
        for value in range(40):
            self.pass_on(value, timeout=1)
            kept = [*kept[-11:], keeper.receive(10)]
            self.assertEqual(grey_of(kept[0]), max(value - 11, 0))
        self.assertEqual(self.results.stats.copied, 0)

    def test_frames_that_are_kept_behind_another_stage_cost_no_wait_and_no_copy(self):
        results, frames = self.link({"stall_timeout": 0.4}, at="c")
        last, kept = self.join(window=16), []
        for value in range(14):
            publish_grey(self.camera, value)
            results.forward(self.frames.receive(10), timeout=5)
            self.results.forward(frames.receive(10), timeout=5)
            kept.append(last.receive(10))
        self.assertEqual([grey_of(frame) for frame in kept], list(range(14)))
        self.assertEqual((results.stats.skipped, results.stats.copied), (0, 0))
        self.assertEqual(self.results.stats.copied, 0)

    def test_a_stage_copies_only_beyond_the_1024_frames_that_it_may_pass_on(self):
        kept = []
        for _ in range(17):
            keeper = self.join(lossless=False, window=64)
            for _ in range(64):
                self.pass_on(len(kept) % 256)
                kept.append(keeper.receive(10))
        self.assertEqual([grey_of(frame) for frame in kept], [n % 256 for n in range(17 * 64)])
        self.assertEqual(self.results.stats.copied, 64)


class Processes(AppTest):
    def python_stage(self, first, second):
        return self.python(RELAY.format(first, second))

    def test_a_chain_of_three_stages_copies_nothing_though_its_end_is_slow(self):
        camera = self.producer()
        middle = self.start(
            f"{self.src(f'address={self.address}b lossless=true timestamp-mode=original')} ! "
            f"{self.sink(f'address={self.address}c sync=false min-clients=1')}"
        )
        stages = self.python_stage("", "b"), self.python_stage("c", "d")
        viewer = self.consumer("d")
        self.assertTrue(camera.wait_for_consumers(1, 60))

        def publish():
            for value in range(250):
                camera.publish_copy(picture(48, 64, 4, seed=value), "RGBA", pts=value * 1000)
            camera.close()

        thread = threading.Thread(target=publish)
        thread.start()
        seen = []
        for frame in viewer:
            seen.append((frame.pts, frame.meta, frame.tobytes()[0]))
            time.sleep(0.002)
        del frame
        thread.join()
        self.assertEqual(seen, [(n * 1000, {"b": n + 1, "d": n + 1}, n) for n in range(250)])
        self.assertEqual([self.output_of(stage) for stage in stages], ["0\n", "0\n"])
        self.assertEqual([middle.stats(name)["copied"] for name in ("src", "sink")], [0, 0])

    def check_that_held_frames_outlast(self, camera, viewer, kill):
        self.assertTrue(camera.wait_for_consumers(1, 60))
        wait_until(lambda: publish_grey(camera, 0) or viewer.receive(0.01))
        held = []
        for value in (1, 2, 3):
            publish_grey(camera, value)
            while grey_of(frame := viewer.receive(30)) != value:
                pass
            held.append(frame)
        del frame
        kill()
        wait_until(lambda: camera.stats.peers == 0 and viewer.stats.peers == 0)
        # Every free slot, and more.
        for frame in [camera.borrow("GRAY8", 8, 8) for _ in range(32)]:
            cudaipc._writing.write(
                frame, cudaipc._writing.open_planes(picture(8, 8), "GRAY8", None)
            )
        self.assertEqual([set(frame.tobytes()) for frame in held], [{1}, {2}, {3}])
        self.assertGreaterEqual(camera.stats.held, 3)
        held.clear()
        wait_until(lambda: camera.stats.held == 0 and viewer.stats.pool_bytes == 0)

    def test_held_frames_outlast_a_killed_python_stage(self):
        camera, stage = self.producer(), self.python_stage("", "b")
        self.check_that_held_frames_outlast(camera, self.consumer("b"), stage.kill)

    def test_held_frames_outlast_three_killed_stages_of_elements(self):
        camera = self.producer()
        stages = [self.relay(first, second) for first, second in (("", "b"), "bc", "cd")]
        self.check_that_held_frames_outlast(
            camera, self.consumer("d"), lambda: [stage.kill() for stage in stages]
        )

    def test_held_frames_outlast_a_killed_last_stage_while_the_first_goes_on(self):
        camera = self.producer()
        first, last = self.relay("", "b"), self.relay("b", "c")
        viewer = self.consumer("c")
        wait_until(lambda: publish_grey(camera, 7) or viewer.receive(0.01))
        publish_grey(camera, 7)
        held = viewer.receive(30)
        last.kill()
        for value in range(100, 200):
            publish_grey(camera, value)
        self.assertEqual(grey_of(held), 7)
        while viewer.receive(0):
            pass
        held.release()
        wait_until(lambda: first.stats("sink")["held"] == 0 and camera.stats.held == 0)

    def test_a_frozen_consumer_of_a_stage_keeps_no_new_pool_from_it(self):
        camera, stage = self.producer(), self.relay("", "b")
        frozen = self.python("[*map(len, map(repr, cudaipc.Consumer(address + 'b')))]")
        viewer = self.consumer("b")

        def publish_until(condition):
            def step():
                publish_grey(camera, 0)
                # The viewer is lossless. Left unread, it would block the stage for stall-timeout.
                while viewer.receive(0):
                    pass
                return condition(stage.stats("sink"))

            wait_until(step)

        publish_until(lambda sink: len(sink["clients"]) == 2)
        publish_until(lambda sink: min(client["frames"] for client in sink["clients"]) > 20)
        frozen.send_signal(signal.SIGSTOP)
        while viewer.receive(0.2):
            pass
        for height in range(9, 60):
            camera.publish_copy(picture(height, 8), "GRAY8")
            self.assertEqual(viewer.receive(30).height, height)

    def test_a_frame_is_forwarded_twenty_times_with_no_copy(self):
        links = [self.link(at=str(n)) for n in range(21)]
        publish_grey(links[0][0], 5)
        frame = links[0][1].receive(10)
        for producer, consumer in links[1:]:
            producer.forward(frame)
            frame = consumer.receive(10)
        self.assertEqual(grey_of(frame), 5)
        self.assertEqual([producer.stats.copied for producer, _ in links[1:]], [0] * 20)

    @needs_elements("qtdemux", "h264parse", "avdec_h264", "x264enc")
    def test_a_python_relay_of_h264_starts_a_late_joiner_on_a_key_frame_with_its_headers(self):
        # The parameter sets are in the first key frame alone.
        self.launch(
            "videotestsrc num-buffers=40 ! video/x-raw,format=I420,width=64,height=48 ! "
            "x264enc key-int-max=10 bframes=0 option-string=scenecut=0:repeat-headers=0 ! "
            "video/x-h264,stream-format=avc ! h264parse ! video/x-h264,stream-format=byte-stream ! "
            f"cudapoolsink address={self.address} min-clients=1 sync=false"
        )
        frames = list(self.consumer())
        self.assertEqual([frame.keyframe for frame in frames], ([True] + [False] * 9) * 4)

        def without_headers(frame):
            data = frame.tobytes()
            return data[data.index(b"\0\0\1\x65") :] if frame.keyframe else data

        ways = {
            "b": lambda relay, frame: relay.forward(frame),
            "c": lambda relay, frame: relay.publish_bytes(without_headers(frame), like=frame),
        }
        for name, pass_on in ways.items():
            relay = self.producer(name, backend="host", min_clients=0)
            pictures = self.directory / "pictures"
            for frame in frames[:13]:
                pass_on(relay, frame)
            joiner = self.consumer(name)
            player = self.launch(
                f"cudapoolsrc address={self.address}{name} lossless=true ! avdec_h264 ! "
                f"filesink location={pictures}"
            )
            self.assertTrue(relay.wait_for_consumers(2, 60))
            for frame in frames[13:]:
                pass_on(relay, frame)
            relay.close()
            self.assertEqual([frame.pts for frame in joiner], [frame.pts for frame in frames[20:]])
            self.output_of(player)
            self.assertEqual(pictures.stat().st_size, 20 * 64 * 48 * 3 // 2)
