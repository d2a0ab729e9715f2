# SPDX-License-Identifier: LGPL-2.1-or-later
"""PyTorch's and CuPy's streams on a real GPU: what release and publication wait for."""

import gc
import weakref

from support import (
    AppTest,
    cudaipc,
    needs_module,
    only_on,
    publish_grey,
    wait_until,
)

SLOW = 2_000_000_000  # GPU clock cycles: about a second.


@only_on("cuda")
@needs_module("torch")
class PyTorchStreams(AppTest):
    def setUp(self):
        super().setUp()
        import torch

        self.torch = torch
        self.side = torch.cuda.Stream()
        self.kept = torch.zeros((8, 8), dtype=torch.uint8, device="cuda")
        self.link_ends = self.link()
        # Loading a kernel, and making a pool or a slot, may wait for the GPU. So do those first.
        producer, consumer = self.link_ends
        spares = [producer.borrow("GRAY8", 8, 8) for _ in range(4)]
        for spare in spares:
            torch.from_dlpack(spare).fill_(1).copy_(self.kept)
            producer.publish(spare)
        for frame in [consumer.receive(10) for _ in spares]:
            self.kept.copy_(torch.from_dlpack(frame))
            frame.release()
        torch.cuda._sleep(1)
        torch.cuda.synchronize()
        wait_until(lambda: producer.stats.held == 0)

    def assert_release_waits_for_side_stream(self, convert):
        producer, consumer = self.link_ends
        publish_grey(producer, 9)
        image = convert(consumer.receive(10))
        with self.torch.cuda.stream(self.side):
            self.torch.cuda._sleep(SLOW)
            self.kept.copy_(image)
        del image
        held = producer.stats.held
        self.assertFalse(self.side.query(), "dropping the tensor waited for the GPU")
        self.assertEqual(held, 1)
        wait_until(lambda: producer.stats.held == 0)
        self.assertTrue(self.side.query(), "the frame was released under its reader")
        self.assertEqual(self.kept.tolist(), [[9] * 8] * 8)

    def test_release_waits_for_the_stream_that_made_the_tensor_and_does_not_block(self):
        def convert(frame):
            with self.torch.cuda.stream(self.side):
                return self.torch.from_dlpack(frame)

        self.assert_release_waits_for_side_stream(convert)

    def test_release_waits_for_the_current_stream_of_the_cuda_array_interface(self):
        def convert(frame):
            with self.torch.cuda.stream(self.side):
                return self.torch.as_tensor(frame, device="cuda")

        self.assert_release_waits_for_side_stream(convert)

    def test_release_waits_for_a_recorded_stream_or_the_whole_context(self):
        for stream in (self.side, cudaipc.WHOLE_CONTEXT):

            def convert(frame, stream=stream):
                frame.record_stream(stream)
                return self.torch.from_dlpack(frame)

            with self.subTest(str(stream)):
                self.assert_release_waits_for_side_stream(convert)

    def test_release_does_not_wait_for_an_unrelated_stream(self):
        producer, consumer = self.link_ends
        publish_grey(producer, 9)
        image = self.torch.from_dlpack(consumer.receive(10))
        with self.torch.cuda.stream(self.side):
            self.torch.cuda._sleep(SLOW)
        del image
        wait_until(lambda: producer.stats.held == 0)
        self.assertFalse(self.side.query())
        self.side.synchronize()

    def test_a_frame_is_announced_only_after_the_kernel_that_writes_it(self):
        producer, consumer = self.link_ends
        frame = producer.borrow("GRAY8", 8, 8)
        with self.torch.cuda.stream(self.side):
            image = self.torch.from_dlpack(frame)
            self.torch.cuda._sleep(SLOW)
            image.fill_(77)
        producer.publish(frame)
        self.assertFalse(self.side.query(), "publishing waited for the GPU")
        self.assertEqual(consumer.receive(10).tobytes(), bytes([77]) * 64)

    def test_a_copy_that_is_forwarded_waits_for_the_kernel_that_draws_on_it(self):
        first, copies = self.link(at="2", io_mode="copy")
        producer, consumer = self.link_ends
        publish_grey(first, 1)
        frame = copies.receive(10)
        image = self.torch.from_dlpack(frame)
        with self.torch.cuda.stream(self.side):
            self.torch.cuda._sleep(SLOW // 10)
            image.fill_(5)
            producer.forward(frame)
        self.assertEqual(consumer.receive(10).tobytes(), bytes([5]) * 64)

    def test_a_frame_that_is_dropped_for_min_clients_is_not_lent_again_under_its_kernel(self):
        producer = self.producer("2", min_clients=1)
        spares = [producer.borrow("GRAY8", 8, 8) for _ in range(3)]
        del spares
        with self.torch.cuda.stream(self.side):
            frame = producer.borrow("GRAY8", 8, 8)
            written = self.torch.from_dlpack(frame).data_ptr()
            self.torch.cuda._sleep(SLOW)
            producer.publish(frame)
        del frame
        self.assertNotEqual(
            self.torch.from_dlpack(producer.borrow("GRAY8", 8, 8)).data_ptr(), written
        )
        self.assertFalse(self.side.query())

    def test_a_copy_in_follows_the_kernel_that_writes_its_source(self):
        producer, consumer = self.link_ends
        with self.torch.cuda.stream(self.side):
            self.torch.cuda._sleep(SLOW)
            producer.publish_copy(self.kept.fill_(78), "GRAY8")
        self.assertEqual(consumer.receive(10).tobytes(), bytes([78]) * 64)

    def test_a_source_lives_until_its_copy_is_complete_and_no_longer(self):
        torch = self.torch
        producer, consumer = self.link_ends
        source = torch.full_like(self.kept, 80)
        torch.cuda.synchronize()
        in_use = torch.cuda.memory_allocated()
        with torch.cuda.stream(self.side):
            torch.cuda._sleep(SLOW)
        producer.publish_copy(source, "GRAY8", stream=self.side)
        del source
        successor = torch.full_like(self.kept, 81)
        self.assertFalse(self.side.query(), "publishing waited for the GPU")
        self.assertEqual(consumer.receive(10).tobytes(), bytes([80]) * 64)
        wait_until(lambda: producer.stats and torch.cuda.memory_allocated() == in_use)
        del successor

    def test_a_gpu_tensor_can_be_published_in_host_memory(self):
        for end in reversed(self.link_ends):
            end.close()
        producer, consumer = self.link(producer={"backend": "host"})
        with self.torch.cuda.stream(self.side):
            self.torch.cuda._sleep(SLOW // 10)
            producer.publish_copy(self.kept.fill_(79), "GRAY8")
        self.assertEqual(consumer.receive(10).tobytes(), bytes([79]) * 64)

    def test_the_array_interface_names_the_stream_that_still_writes_the_frame(self):
        producer, consumer = self.link_ends
        publish_grey(producer, 9)
        frame = consumer.receive(10)
        self.assertIsNone(frame.__cuda_array_interface__["stream"])
        batch = cudaipc.vision.batch([frame], (8, 8), stream=self.side)
        self.assertEqual(batch.__cuda_array_interface__["stream"], self.side.cuda_stream)

    def test_frames_come_and_go_during_a_graph_capture_without_breaking_it(self):
        torch = self.torch
        producer, consumer = self.link_ends
        for value in range(3):
            publish_grey(producer, value)
        on_default_stream = torch.from_dlpack(consumer.receive(10))
        with torch.cuda.stream(self.side):
            on_capturing_stream = torch.from_dlpack(consumer.receive(10))
        counter = torch.zeros(1, device="cuda").add_(0)

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.side):
            counter.add_(1)
            del on_default_stream, on_capturing_stream
            torch.from_dlpack(consumer.receive(10))
            counter.add_(1)
        wait_until(lambda: producer.stats.held == 0)
        graph.replay()
        graph.replay()
        self.assertEqual(counter.item(), 4)


@only_on("cuda")
@needs_module("cupy")
class CuPy(AppTest):
    def setUp(self):
        super().setUp()
        import cupy

        self.cupy = cupy

    def test_an_array_of_a_batch_waits_for_the_kernel_on_another_stream(self):
        cupy = self.cupy
        producer, consumer = self.link()
        spin = cupy.RawKernel(
            'extern "C" __global__ void spin() { for (long t = clock64(); clock64() - t < 5e8;); }',
            "spin",
        )
        for value in (0, 255):
            publish_grey(producer, value)
            frame = consumer.receive(10)
            with cupy.cuda.Stream(non_blocking=True) as side:
                spin((1,), (1,), ())
                batch = cudaipc.vision.batch([frame], (8, 8), "float32", stream=side)
            self.assertEqual(cupy.asarray(batch).get().min(), value / 255)

    def test_both_protocols_give_the_same_memory_with_true_strides(self):
        cupy = self.cupy
        producer, consumer = self.link()
        image = cupy.arange(105, dtype="uint8").reshape(5, 7, 3)
        producer.publish_copy(image, "RGB")
        frame = consumer.receive(10)
        arrays = [cupy.from_dlpack(frame), cupy.asarray(frame)]
        self.assertEqual([array.tolist() for array in arrays], [image.tolist()] * 2)
        self.assertEqual([array.strides for array in arrays], [frame.strides] * 2)
        self.assertEqual(arrays[0].data.ptr, arrays[1].data.ptr)

    def test_an_array_holds_its_slot_even_past_release(self):
        producer, consumer = self.link()
        for convert in (self.cupy.from_dlpack, self.cupy.asarray):
            publish_grey(producer, 9)
            with consumer.receive(10) as frame:
                array = convert(frame)
            del frame
            self.assertEqual((producer.stats.held, array.tolist()), (1, [[9] * 8] * 8))
            del array
            wait_until(lambda: producer.stats.held == 0)

    def test_a_stream_lives_until_the_release_that_must_fence_it(self):
        class Stream(self.cupy.cuda.Stream):
            """Can be referred to weakly."""

        producer, consumer = self.link()
        publish_grey(producer, 9)
        with Stream(non_blocking=True) as stream:
            array = self.cupy.from_dlpack(consumer.receive(10))
            total = array.sum()
        alive = weakref.ref(stream)
        del stream
        gc.collect()
        self.assertIsNotNone(alive())
        del array
        wait_until(lambda: producer.stats.held == 0)
        self.assertEqual(total.item(), 9 * 64)

    def test_a_source_lives_until_its_copy_is_complete(self):
        cupy = self.cupy
        code = "void spin(long long n) { for (long long t = clock64(); clock64() - t < n;); }"
        spin = cupy.RawKernel(f'extern "C" __global__ {code}', "spin")
        producer, consumer = self.link()
        side = cupy.cuda.Stream(non_blocking=True)
        for cycles in (1, SLOW):  # Loading the kernels and making the pool wait for the GPU.
            source = cupy.full((8, 8), 80, "uint8")
            cupy.cuda.Device().synchronize()
            spin((1,), (1,), (cupy.int64(cycles),), stream=side)
            producer.publish_copy(source, "GRAY8", stream=side)
            del source
            successor = cupy.full((8, 8), 81, "uint8")
            was_busy = not side.done
            self.assertEqual(consumer.receive(10).tobytes(), bytes([80]) * 64)
            del successor
        self.assertTrue(was_busy, "publishing waited for the GPU")

    def test_a_borrowed_frame_is_written_in_place(self):
        producer, consumer = self.link()
        frame = producer.borrow("NV12", 8, 8)
        with self.cupy.cuda.Stream(non_blocking=True):
            for value, plane in enumerate(frame.planes, 1):
                self.cupy.asarray(plane)[...] = value
        producer.publish(frame)
        self.assertEqual(consumer.receive(10).tobytes(), b"\x01" * 64 + b"\x02" * 32)
