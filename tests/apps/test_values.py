# SPDX-License-Identifier: LGPL-2.1-or-later
"""A value as people type it gives the right result, or an error that names it."""

import os
from fractions import Fraction
from pathlib import Path
from unittest import mock

from support import AppTest, cudaipc, needs_elements, picture, publish_grey, wait_until

BAD_FOR_CONSUMERS = {
    "lossless": ["false", "0"],
    "forward_eos": ["false"],
    "busy_poll": [50_000_000, -1, "soon"],
    "rewind": [-1, "3", 1e9],
    "wake_ahead": [200_000, "soon"],
    "max_rate": ["fast", -1, "1/0", float("nan")],
    "window": [-1, 1.5, "8"],
    "buffer_size": [0, -1, "3"],
    "connection_timeout": [-1, "5"],
    "backend": ["gpu", 1],
    "io_mode": ["zero-copy"],
    "device": ["cuda:0", -2],
    "allowed_uids": [["video"], "video"],
}
BAD_FOR_PRODUCERS = {
    "history": [-1, "3", 1e9],
    "live": ["false"],
    "keep_last": ["false"],
    "allow_lossless": ["no"],
    "perms": [400, 440, 444, 690, "0660", -1],
    "rate": ["fast", -1],
    "min_clients": [-1, 65, "1"],
    "max_clients": [0, "8"],
    "stall_timeout": [-1, "5"],
    "pool_type": ["pool"],
    "allowed_uids": [[-1], ["root"]],
}
BAD_CAPS = [
    "",
    "not caps",
    "ANY",
    "a/b,",
    "a/b,width",
    "a/b,width=[1,2]",
    "a/b,width=(int)wide",
    "a/b,width=(integer)1",
    'a/b,name="open',
    "a/b;c/d",
    "video/x-raw,format=RGB",
]
GOOD_CAPS = [
    "a/b",
    " a/b ; ",
    "video/x-h264, stream-format=(string)avc, codec_data=(buffer)01ff, framerate=30/1",
    'a/b(memory:Some),name="a, \\"b\\"",list=<1,2>,on=(boolean)true,mask=(bitmask)0x3',
]


class Values(AppTest):
    def assert_refused(self, call, name):
        with self.assertRaises((TypeError, ValueError)) as refusal:
            call()
        self.assertIn(name, str(refusal.exception).replace("-", "_"))

    def test_a_bad_option_is_refused_at_once_by_its_name(self):
        for make, table in ((self.consumer, BAD_FOR_CONSUMERS), (self.producer, BAD_FOR_PRODUCERS)):
            for name, value in [(key, each) for key in table for each in table[key]]:
                with self.subTest(name=name, value=value):
                    self.assert_refused(lambda m=make, n=name, v=value: m(**{n: v}), name)

    def test_perms_without_its_zero_is_the_mode_that_it_can_only_be(self):
        with self.producer(perms=640):
            self.assertEqual(Path(self.address).stat().st_mode & 0o777, 0o640)

    def test_letter_case_and_fractions_are_understood(self):
        producer, consumer = self.link(
            {"backend": "HOST", "rate": "30000/1001"}, backend="Host", max_rate="30/1"
        )
        publish_grey(producer, 1)
        self.assertEqual(consumer.receive(10).rate, Fraction(30000, 1001))

    def test_an_address_may_be_written_in_any_usual_way(self):
        path = self.address
        ways = (
            "~/link",
            f"unix:{path}",
            f"unix://{path}",
            f"CudaIpc://{path}",
            f"{path}/",
            f" {path}\n",
        )
        with mock.patch.dict(os.environ, HOME=str(self.directory)):
            for way in ways:
                with self.subTest(way), cudaipc.Producer(way, backend="host") as producer:
                    self.assertTrue(Path(path).is_socket())
                    with cudaipc.Consumer(way):
                        self.assertTrue(producer.wait_for_consumers(1, 20))
                        self.assertEqual(len(cudaipc.stat(way)["consumers"]), 1)
        for way in ("tcp://host:1", "~nobody/link", "cudaipc://relative", "cudaipc:///a?b=c"):
            with (
                self.subTest(way),
                self.assertRaisesRegex((cudaipc.Error, ValueError), "the address"),
            ):
                cudaipc.Consumer(way)

    def test_a_region_that_would_be_lost_is_refused(self):
        producer, consumer = self.link()

        def publish(*box, **more):
            producer.publish_copy(picture(8, 8), "GRAY8", regions=[cudaipc.Region(*box, **more)])

        self.assert_refused(lambda: publish(0.1, 0.2, 0.3, 0.4), "fractions")
        self.assert_refused(lambda: publish(5, 5, -2, 2), "size")
        for confidence in (-0.5, float("nan")):
            self.assert_refused(
                lambda c=confidence: publish(1, 1, 2, 2, confidence=c), "confidence"
            )
        publish(3.2, 4, 0.4, 1)
        self.assertEqual(consumer.receive(10).regions[0][:4], (3, 4, 1, 1))

    @needs_elements("fakesink")
    def test_malformed_caps_fail_the_call_and_no_consumer(self):
        producer = self.producer()
        reader = self.launch(f"cudapoolsrc address={self.address} lossless=true ! fakesink")
        self.assertTrue(producer.wait_for_consumers(1, 60))
        for caps in BAD_CAPS:
            with self.subTest(caps):
                self.assert_refused(lambda c=caps: producer.publish_bytes(b"x", c), "caps")
        for caps in GOOD_CAPS:
            producer.publish_bytes(b"x", caps)
        producer.close()
        self.output_of(reader)

    @needs_elements("videotestsrc")
    def test_max_rate_takes_effect_while_the_source_plays(self):
        self.start(
            "videotestsrc is-live=true ! video/x-raw,width=8,height=8,framerate=100/1 ! "
            + self.sink()
        )
        stage = self.relay("", "2")
        consumer = self.consumer("2")
        self.assertEqual(consumer.receive(20).rate, 100)
        stage.ask("set src max-rate 10")
        wait_until(lambda: consumer.receive(20).rate == 10, "the new rate")
        times = [consumer.receive(20).pts for _ in range(6)]
        self.assertAlmostEqual((times[-1] - times[2]) / 3e9, 0.1, delta=0.02)


class Endings(AppTest):
    def ending(self, code):
        """Whether the consumer of a program sees the end of the stream."""
        with self.consumer(connection_timeout=None) as consumer:
            prelude = "P = lambda: cudaipc.Producer(address, backend='host', live=False)\n"
            prelude += "def go(p): p.publish_bytes(b'x', 'a/b')\n"
            self.output_of(self.python(prelude + code, "asyncio, cudaipc, sys"), None)
            self.assertEqual(consumer.receive(20).tobytes(), b"x")
            try:
                return consumer.receive(0.1) is not None
            except TimeoutError:
                return False
            except cudaipc.EndOfStream:
                return True

    def test_a_failure_never_looks_like_the_end(self):
        for code in (
            "with P() as p: go(p); sys.exit(1)",
            "with P() as p: go(p); sys.exit('no camera')",
            "async def a():\n with P() as p: go(p); await asyncio.sleep(9)\n"
            "asyncio.run(asyncio.wait_for(a(), 0.5))",
            "def g():\n with P() as p: go(p); yield\nfor _ in g(): raise OSError",
        ):
            with self.subTest(code):
                self.assertFalse(self.ending(code))

    def test_a_wanted_stop_is_the_end(self):
        for stop in ("pass", "sys.exit()", "sys.exit(0)", "raise KeyboardInterrupt"):
            with self.subTest(stop):
                self.assertTrue(self.ending(f"with P() as p: go(p); {stop}"))
