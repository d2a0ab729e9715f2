# SPDX-License-Identifier: LGPL-2.1-or-later
"""A program is never handed a frame that it could change for the others."""

import hashlib

from harness import ON_VMM
from support import (
    AppTest,
    cudaipc,
    grey_of,
    needs_elements,
    needs_module,
    only_on,
    publish_grey,
    wait_until,
)


@only_on("cuda", "simulated")
class PoolTypes(AppTest):
    def setUp(self):
        super().setUp()
        if ON_VMM:
            self.skipTest("the pool type is not left to the producer")

    def pool_type(self):
        return cudaipc.stat(self.address)["pool_type"]

    def check_a_join(self, producer, at):
        """Publishes a frame that was borrowed before a program has joined at `at`, and 20 more."""
        early = producer.borrow("GRAY8", 8, 8)
        self.assertEqual(self.pool_type(), "mempool")
        consumer = self.consumer(at)
        wait_until(lambda: consumer.stats.peers)
        producer.publish(early)
        consumer.receive(10).release()
        self.assertEqual(consumer.stats.copied, 1)
        copies = []
        for value in range(20):
            publish_grey(producer, value)
            before = consumer.stats.copied
            with consumer.receive(10) as frame:
                copies.append(consumer.stats.copied - before)
                self.assertEqual(grey_of(frame), value)
        self.assertEqual(copies[5:], [0] * 15)
        self.assertEqual(self.pool_type(), "vmm")

    def test_a_joiner_gets_copies_from_the_old_pool_and_then_read_only_frames(self):
        self.check_a_join(self.producer(), "")

    def test_so_does_one_behind_two_stages_of_elements(self):
        producer = self.producer()
        stages = self.relay("", "2"), self.relay("2", "3")
        publish_grey(producer, 0)
        wait_until(lambda: stages[1].stats("sink")["frames"] == 1)
        self.check_a_join(producer, "3")
        self.assertEqual([stage.stats("sink")["copied"] for stage in stages], [0, 0])

    def test_a_chosen_memory_pool_stays_and_so_does_one_that_is_only_copied_from(self):
        for at, ends in {"a": ({"pool_type": "mempool"}, "auto"), "b": ({}, "copy")}.items():
            producer, consumer = self.link(ends[0], at, io_mode=ends[1])
            publish_grey(producer, 3)
            self.assertEqual(grey_of(consumer.receive(10)), 3)
            self.assertEqual(cudaipc.stat(self.address + at)["pool_type"], "mempool")


class IoMode(AppTest):
    def test_a_copy_is_writable_holds_nothing_and_can_be_forwarded(self):
        producer, consumer = self.link(io_mode="copy")
        onward, last = self.link(at="2")
        publish_grey(producer, 3)
        frame = consumer.receive(10)
        self.assertTrue(frame.writable)
        wait_until(lambda: producer.stats.held == 0)
        origin = frame.origin
        onward.forward(frame)
        frame = last.receive(10)
        self.assertEqual((grey_of(frame), frame.origin), (3, origin))


@only_on("cuda")
@needs_module("torch")
@needs_elements("nvh264dec", "qtdemux", "h264parse")
class BehindTheDecoder(AppTest):
    def decode(self, clients):
        return self.launch(
            f"filesrc location={self.media('bigbuckbunny.mp4')} ! qtdemux ! h264parse ! "
            f"nvh264dec ! cudapoolsink address={self.address} sync=false min-clients={clients}"
        )

    def test_a_consumer_that_zeroes_its_frames_changes_nobody_elses(self):
        self.decode(1)
        wanted = [hashlib.md5(frame.tobytes()).hexdigest() for frame in self.consumer()]
        self.decode(2)
        self.launch(
            f"cudapoolsrc address={self.address} connection-timeout=60 ! "
            f"cudapoolsink address={self.address}2 sync=false"
        )
        writer = self.python(
            """
            for count, frame in enumerate(cudaipc.Consumer(address + "2", connection_timeout=60)):
                torch.from_dlpack(frame.planes[0]).zero_()
                torch.cuda.synchronize()
                print(count, flush=True)
                frame.release()
            """,
            imports="cudaipc, torch",
        )
        got, copies = [], []
        for frame in (frames := self.consumer()):
            copies.append(frames.stats.copied - len(got))  # Less those of tobytes().
            if not got:
                wait_until(lambda: self.text_of(writer) or writer.poll(), "the writer")
            got.append(hashlib.md5(frame.tobytes()).hexdigest())
        self.assertEqual(len(got), 132)
        self.assertEqual(got, wanted)
        self.assertEqual(copies[30], copies[-1])
        self.assertIn("illegal memory access", self.output_of(writer, None, "err"))
