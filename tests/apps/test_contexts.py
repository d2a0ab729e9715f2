# SPDX-License-Identifier: LGPL-2.1-or-later
"""The C API in a context and on streams of the application's own, made with the driver API."""

import contextlib
import ctypes
import sys
import threading
import types
from ctypes import byref, c_uint64, c_void_p
from functools import partial
from unittest import mock

from support import AppTest, cudaipc, only_on, publish_grey, wait_until

PER_THREAD_STREAM = 2

# Spins for as many nanoseconds as its argument says.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 length) {
  .reg .u64 %until, %now;
  .reg .pred %early;
  ld.param.u64 %until, [length];
  mov.u64 %now, %globaltimer;
  add.u64 %until, %until, %now;
again:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %until;
  @%early bra again;
  ret;
}
"""


@only_on("cuda", "simulated")
class OwnContext(AppTest):
    def setUp(self):
        super().setUp()
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.context, module, self.kernel, self.stream = (c_void_p() for _ in range(4))
        self.call("cuInit", 0)
        self.call("cuCtxCreate_v2", byref(self.context), 0, 0)
        self.addCleanup(self.call, "cuCtxPopCurrent_v2", byref(c_void_p()))
        self.call("cuModuleLoadData", byref(module), KERNEL)
        self.call("cuModuleGetFunction", byref(self.kernel), module, b"spin")
        self.call("cuStreamCreate", byref(self.stream), 1)
        self.addCleanup(self.call, "cuCtxSynchronize")

        # Making and importing slots may wait for the GPU, so that comes before any kernel.
        self.ends = producer, consumer = self.link()
        spares = [producer.borrow("GRAY8", 8, 8) for _ in range(4)]
        for spare in spares:
            producer.publish(spare)
        self.assertEqual(len([consumer.receive(10) for _ in spares]), 4)

    def call(self, name, *arguments):
        self.assertEqual(getattr(self.driver, name)(*arguments), 0, name)

    def keep_busy(self, stream):
        length = c_uint64(700_000_000)
        arguments = (c_void_p * 1)(ctypes.addressof(length))
        self.call("cuLaunchKernel", self.kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None)

    def is_busy(self, stream):
        return self.driver.cuStreamQuery(stream) != 0

    def frame_in_use_on_this_threads_stream(self):
        producer, consumer = self.ends
        publish_grey(producer, 1)
        frame = consumer.receive(10)
        frame.record_stream(PER_THREAD_STREAM)
        self.keep_busy(c_void_p(PER_THREAD_STREAM))
        return frame

    def test_release_returns_at_once_and_the_slot_follows_the_work(self):
        producer, consumer = self.ends
        for stream in (self.stream.value, cudaipc.WHOLE_CONTEXT):
            publish_grey(producer, 1)
            with consumer.receive(10) as frame:
                frame.record_stream(stream)
                self.keep_busy(self.stream)
            self.assertEqual((producer.stats.held, self.is_busy(self.stream)), (1, True))
            wait_until(lambda: producer.stats.held == 0)
            self.assertFalse(self.is_busy(self.stream))

    def test_release_ignores_streams_that_were_not_named(self):
        producer, consumer = self.ends
        publish_grey(producer, 1)
        with consumer.receive(10) as frame:
            frame.record_stream(0)
            self.keep_busy(self.stream)
        wait_until(lambda: producer.stats.held == 0)
        self.assertTrue(self.is_busy(self.stream))

    def test_a_release_on_another_thread_covers_this_threads_default_stream(self):
        producer, _ = self.ends
        frame = self.frame_in_use_on_this_threads_stream()
        releaser = threading.Thread(target=frame.release)
        releaser.start()
        releaser.join()
        wait_until(lambda: producer.stats.held == 0)
        self.assertFalse(self.is_busy(c_void_p(PER_THREAD_STREAM)))

    @contextlib.contextmanager
    def capture(self, stream):
        """Fails if anything has spoilt the capture."""
        self.call("cuStreamBeginCapture_v2", stream, 0)
        try:
            yield
        finally:
            self.call("cuStreamEndCapture", stream, byref(c_void_p()))

    def assert_the_link_still_works(self):
        producer, consumer = self.ends
        wait_until(lambda: producer.stats.held == 0)
        publish_grey(producer, 2)
        self.assertEqual(consumer.receive(10).tobytes(), b"\x02" * 64)

    def test_dropping_a_frame_of_another_threads_default_stream_spoils_no_capture(self):
        producer, _ = self.ends
        frame = self.frame_in_use_on_this_threads_stream()
        with self.capture(self.stream):
            releaser = threading.Thread(target=frame.release)
            releaser.start()
            releaser.join()
            wait_until(lambda: producer.stats.held == 0)
        self.assertFalse(self.is_busy(c_void_p(PER_THREAD_STREAM)))
        self.assert_the_link_still_works()

    def test_a_frame_dropped_while_its_threads_default_stream_captures_follows_the_work(self):
        producer, _ = self.ends
        stream = c_void_p(PER_THREAD_STREAM)
        frame = self.frame_in_use_on_this_threads_stream()
        with self.capture(stream):
            frame.release()
        wait_until(lambda: producer.stats.held == 0)
        self.assertFalse(self.is_busy(stream))
        self.assert_the_link_still_works()

    def test_a_whole_context_release_spoils_no_capture_that_starts_after_it(self):
        producer, consumer = self.ends
        for _ in range(20):
            # The library puts releases off only while it has frames waiting.
            for value in range(3):
                publish_grey(producer, value)
            with consumer.receive(10) as frame:
                frame.record_stream(cudaipc.WHOLE_CONTEXT)
            with self.capture(self.stream):
                wait_until(lambda: producer.stats.held <= 2, patience=5)
            for _ in range(2):
                consumer.receive(10)
        self.assert_the_link_still_works()

    def test_publish_returns_at_once_and_the_frame_follows_the_work(self):
        producer, consumer = self.ends
        frame = producer.borrow("GRAY8", 8, 8)
        frame.record_stream(self.stream.value)
        self.keep_busy(self.stream)
        producer.publish(frame)
        self.assertTrue(self.is_busy(self.stream))
        self.assertEqual(consumer.receive(10).sequence, 5)
        self.assertFalse(self.is_busy(self.stream))

    def test_a_source_lives_until_its_copy_is_complete_and_no_longer(self):
        producer, consumer = self.ends
        publish_grey(producer, 9)
        frame = consumer.receive(10)
        # Like another library's array, it knows nothing of the stream that will read it.
        array = types.SimpleNamespace(
            __dlpack_device__=frame.__dlpack_device__, __dlpack__=lambda **_: frame.__dlpack__()
        )
        self.keep_busy(self.stream)
        producer.publish_copy(array, "GRAY8", stream=self.stream.value)
        frame.release()
        self.assertEqual((consumer.stats.held, self.is_busy(self.stream)), (1, True))
        # Asked from another process, since any call into the package would let go of the source.
        wait_until(lambda: not self.is_busy(self.stream) and self.status()["held"] == 1)
        self.assertEqual(consumer.receive(10).tobytes(), b"\x09" * 64)
        self.assertEqual(consumer.stats.held, 0)

    def test_cupy_12_whose_get_current_stream_takes_no_device_is_followed(self):
        stream = types.SimpleNamespace(ptr=self.stream.value)
        runtime = types.SimpleNamespace(getDevice=lambda: 0)
        cuda = types.SimpleNamespace(get_current_stream=lambda: stream, runtime=runtime)
        producer, consumer = self.ends
        with mock.patch.dict(sys.modules, cupy=types.SimpleNamespace(cuda=cuda)):
            publish_grey(producer, 1)
            with consumer.receive(10) as frame:
                self.assertEqual(frame.__cuda_array_interface__["shape"], (8, 8))
                self.keep_busy(self.stream)
            del frame
        wait_until(lambda: producer.stats.held == 0)
        self.assertFalse(self.is_busy(self.stream))

    def test_memory_that_is_dropped_under_a_kernel_is_not_handed_out_until_it_ends(self):
        producer, consumer = self.ends
        publish_grey(producer, 1)
        received = consumer.receive(10)
        warm = [received.copy(), received.copy()]
        del warm

        def address_of(frame):
            return frame.__cuda_array_interface__["data"][0]

        def is_next(address, take, kept):
            # The last slot back is the first out, so one that was dropped would hide the other.
            kept.append(take())
            return address_of(kept[-1]) == address

        for take in (lambda: producer.borrow("GRAY8", 8, 8), received.copy):
            frame = take()
            frame.record_stream(self.stream.value)
            busy_address = address_of(frame)
            self.keep_busy(self.stream)
            del frame
            self.assertNotEqual(address_of(take()), busy_address)
            self.assertTrue(self.is_busy(self.stream))
            wait_until(partial(is_next, busy_address, take, []))
            self.assertFalse(self.is_busy(self.stream))


@only_on("cuda", "simulated")
class Forks(AppTest):
    def test_a_consumer_in_the_fork_of_a_cuda_process_is_told_to_spawn(self):
        producer = self.producer()
        for use in (
            "ctypes.CDLL('libcuda.so.1').cuInit(0)",
            "cudaipc.Producer(address + '2', backend='cuda').close()",
        ):
            wait_until(lambda: producer.stats.peers == 0)
            child = self.python(
                f"""
                {use}
                if os.fork() == 0:
                    try:
                        cudaipc.Consumer(address).receive()
                    except cudaipc.NoGpuError as error:
                        print(error, flush=True)
                    os._exit(0)
                os.wait()
                """,
                imports="ctypes, cudaipc, os",
            )
            self.assertTrue(producer.wait_for_consumers(1, 60))
            publish_grey(producer, 1)
            said = self.output_of(child)
            self.assertRegex(said, "fork .*'spawn'")
            self.assertNotIn("VISIBLE_DEVICES", said)


@only_on("simulated")
class TwoGpus(AppTest):
    def test_a_consumer_finds_the_producers_gpu_under_its_own_ordinal(self):
        producer = self.producer(device=1)
        code = "print(cudaipc.Consumer(address).receive().device)"
        for visible, status, stream, expected in (
            ("0,1", 0, "out", "^1$"),
            ("1", 0, "out", "^0$"),
            ("0", 0, "err", "the producer's frames are on GPU-a1.*through host memory"),
        ):
            wait_until(lambda: producer.stats.peers == 0)
            child = self.python(f"os.environ['CUDA_VISIBLE_DEVICES'] = '{visible}'; {code}")
            self.assertTrue(producer.wait_for_consumers(1, 60))
            publish_grey(producer, 1)
            self.assertRegex(self.output_of(child, status, stream), expected)

    def test_with_no_gpu_auto_warns_and_cuda_fails(self):
        child = self.python(
            """
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
            with cudaipc.Producer(address) as producer:
                assert producer.borrow("RGB", 2, 2).backend == "host"
            cudaipc.Producer(address, backend="cuda")
            """
        )
        complaints = self.output_of(child, 1, "err")
        self.assertRegex(complaints, "(?s)in host memory: no usable GPU.*NoGpuError")
