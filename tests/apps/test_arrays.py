# SPDX-License-Identifier: LGPL-2.1-or-later
"""Frames as the arrays of each library that the docs name, on the GPU if that is a real one."""

import json
import os

from support import (
    TARGET,
    AppTest,
    cudaipc,
    needs_module,
    only_on,
    picture,
    publish_grey,
    wait_until,
)


@needs_module("numpy")
class NumPy(AppTest):
    def setUp(self):
        super().setUp()
        import numpy

        self.np = numpy

    def test_a_host_frame_is_a_read_only_view_with_true_strides(self):
        producer, consumer = self.link(producer={"backend": "host"})
        image = self.np.asarray(picture(5, 7, 3))
        for convert in (self.np.asarray, self.np.from_dlpack):
            producer.publish_copy(image.copy(), "RGB")
            frame = consumer.receive(10)
            array = convert(frame)
            self.np.testing.assert_array_equal(array, image)
            self.assertEqual((array.strides, array.flags.writeable), ((24, 3, 1), False))
            self.assertTrue(self.np.shares_memory(array, convert(frame)))

    def test_an_array_holds_its_slot_even_past_release(self):
        producer, consumer = self.link(producer={"backend": "host"})
        for convert in (self.np.asarray, self.np.from_dlpack):
            publish_grey(producer, 9)
            with consumer.receive(10) as frame:
                row = convert(frame.planes[0])[3]
            del frame
            for value in range(20):
                publish_grey(producer, value)
                consumer.receive(10)
            self.assertEqual((row.tolist(), consumer.stats.held), ([9] * 8, 1))
            del row
            self.assertEqual(consumer.stats.held, 0)

    def test_a_borrowed_frame_is_written_in_place(self):
        producer, consumer = self.link(producer={"backend": "host"})
        frame = producer.borrow("RGBP", 7, 5)
        self.np.asarray(frame)[:] = picture(3, 5, 7)
        producer.publish(frame)
        self.assertEqual(consumer.receive(10).tobytes(), bytes(picture(3, 5, 7)))
        self.assertEqual(producer.stats.copied, 0)

    def test_writing_to_a_copy_leaves_the_frame_alone(self):
        producer, consumer = self.link()
        publish_grey(producer, 9)
        frame = consumer.receive(10)
        copy = frame.copy("host")
        self.np.asarray(copy)[:] = 1
        self.assertEqual((frame.tobytes(), copy.tobytes()), (b"\x09" * 64, b"\x01" * 64))

    def test_padded_rows_and_wide_samples_are_copied_in(self):
        producer, consumer = self.link()
        crop = self.np.arange(1000, 1200, dtype="uint16").reshape(10, 20)[2:7, 3:10]
        producer.publish_copy(crop, "GRAY16_LE")
        self.np.testing.assert_array_equal(self.np.asarray(consumer.receive(10).copy("host")), crop)

    def test_read_only_and_big_endian_arrays_arrive_with_their_values(self):
        producer, consumer = self.link()
        values = self.np.arange(1000, 1200).reshape(10, 20)
        for kind in ("<u2", ">u2"):
            array = values.astype(kind)[2:7, 3:10]
            array.flags.writeable = False
            for given in (array, memoryview(array)):
                producer.publish_copy(given, "GRAY16_LE")
                got = self.np.asarray(consumer.receive(10).copy("host"))
                self.np.testing.assert_array_equal(got, values[2:7, 3:10])

    def test_a_row_of_floats_makes_a_region(self):
        producer, consumer = self.link()
        row = self.np.array([1.2, 2.7, 3, 4, 16, 0.5, 8], "float32")
        producer.publish_copy(picture(2, 2), "GRAY8", regions=[cudaipc.Region(*row)])
        self.assertEqual(consumer.receive(10).regions, ((1, 3, 3, 4, "16", 0.5, 8),))

    def test_by_default_bytes_from_the_host_stay_there_between_pictures(self):
        producer, consumer = self.link(producer={"backend": "auto"})
        for value in range(3):
            publish_grey(producer, value)
            producer.publish_bytes(json.dumps({"n": value}).encode(), "application/json")
            frame, payload = consumer.receive(10), consumer.receive(10)
            self.assertEqual(frame.tobytes()[0], value)
            self.assertEqual(json.loads(self.np.asarray(payload).tobytes()), {"n": value})
            if TARGET != "host":
                self.assertEqual(frame.backend, "cuda")

    def test_a_copy_that_dlpack_asks_for_is_dense_and_takes_no_window(self):
        if self.np.lib.NumpyVersion(self.np.__version__) < "2.1.0":
            self.skipTest("NumPy is older than 2.1")
        producer, consumer = self.link()
        producer.publish_copy(picture(5, 7, 3), "RGB")
        array = self.np.from_dlpack(consumer.receive(10), device="cpu", copy=True)
        self.assertEqual((array.strides, array.tobytes()), ((21, 3, 1), bytes(picture(5, 7, 3))))
        # NumPy 2.2.4 makes every array from DLPack read-only, even one of its own.
        is_writable = self.np.from_dlpack(self.np.zeros(1)).flags.writeable
        self.assertEqual((array.flags.writeable, consumer.stats.held), (is_writable, 0))

    def test_arrays_that_would_be_misread_are_refused(self):
        producer, _ = self.link()
        image = self.np.zeros((4, 4, 3), "uint8")
        for message, array in [
            ("not contiguous", image[:, :, ::-1]),
            ("not contiguous", image[::-1]),
            ("not contiguous", image.transpose(1, 0, 2)),
            ("not unsigned integers", image.astype("float32")),
            ("uint8, and got .* uint16", image.astype("uint16")),
        ]:
            self.assertRaisesRegex(ValueError, message, producer.publish_copy, array, "RGB")

    @only_on("cuda", "simulated")
    def test_numpy_gets_a_gpu_frame_only_as_a_copy(self):
        producer, consumer = self.link()
        publish_grey(producer, 9)
        frame = consumer.receive(10)
        self.assertRaisesRegex(TypeError, r"copy\('host'\)", self.np.asarray, frame)
        if self.np.lib.NumpyVersion(self.np.__version__) >= "2.1.0":
            self.assertEqual(self.np.from_dlpack(frame, device="cpu").tolist(), [[9] * 8] * 8)


@needs_module("torch")
@only_on("host", "cuda")
class PyTorch(AppTest):
    def setUp(self):
        super().setUp()
        import torch

        self.torch = torch
        self.device = "cuda" if TARGET == "cuda" else "cpu"

    def random(self, *shape):
        return self.torch.randint(256, shape, dtype=self.torch.uint8, device=self.device)

    def test_packed_rgb_is_hwc_and_planar_is_chw_with_no_copy(self):
        producer, consumer = self.link()
        for name, image in (("RGB", self.random(5, 7, 3)), ("RGBP", self.random(3, 5, 7))):
            producer.publish_copy(image, name)
            frame = consumer.receive(10)
            tensor = self.torch.from_dlpack(frame)
            self.assertTrue(self.torch.equal(tensor, image))
            self.assertEqual((tensor.device.type, tensor.stride()), (self.device, frame.strides))
            self.assertFalse(tensor.is_contiguous())
            self.assertEqual(tensor.data_ptr(), self.torch.from_dlpack(frame).data_ptr())
        self.assertEqual(consumer.stats.copied, 0)

    def test_yuv_comes_by_planes(self):
        producer, consumer = self.link()
        for name, shapes in (("NV12", [(6, 8), (3, 4, 2)]), ("I420", [(6, 8), (3, 4), (3, 4)])):
            planes = [self.random(*shape) for shape in shapes]
            producer.publish_copy(planes, name)
            for plane, expected in zip(consumer.receive(10).planes, planes, strict=True):
                self.assertTrue(self.torch.equal(self.torch.from_dlpack(plane), expected))

    def test_a_view_of_a_tensor_holds_the_slot(self):
        producer, consumer = self.link()
        publish_grey(producer, 9)
        row = self.torch.from_dlpack(consumer.receive(10))[3]
        for value in range(20):
            publish_grey(producer, value)
            consumer.receive(10)
        self.assertEqual(row.tolist(), [9] * 8)
        wait_until(lambda: producer.stats.held == 1)
        del row
        wait_until(lambda: producer.stats.held == 0)

    def test_a_borrowed_frame_is_written_in_place(self):
        producer, consumer = self.link()
        frame, image = producer.borrow("RGB", 7, 5), self.random(5, 7, 3)
        self.torch.from_dlpack(frame).copy_(image)
        producer.publish(frame)
        self.assertTrue(self.torch.equal(self.torch.from_dlpack(consumer.receive(10)), image))
        self.assertEqual(producer.stats.copied, 0)

    def test_writing_to_a_copy_leaves_the_frame_alone(self):
        producer, consumer = self.link()
        publish_grey(producer, 9)
        frame = consumer.receive(10)
        self.assertEqual(self.torch.from_dlpack(frame.copy()).add_(1).sum().item(), 640)
        self.assertEqual(frame.tobytes(), b"\x09" * 64)

    def test_a_program_that_ends_with_live_tensors_exits_cleanly(self):
        producer = self.producer()
        child = self.python(
            """
            import torch
            consumer = cudaipc.Consumer(address)
            tensors = [torch.from_dlpack(consumer.receive()) for _ in range(2)]
            tensors.append(tensors)
            print("sum", tensors[1].sum().item())
            """
        )
        self.assertTrue(producer.wait_for_consumers(1, 120))
        publish_grey(producer, 1)
        publish_grey(producer, 2)
        self.assertIn("sum 128", self.output_of(child))


@needs_module("jax")
@only_on("host", "cuda")
class Jax(AppTest):
    def setUp(self):
        super().setUp()
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax.numpy

        self.jax, self.jnp = jax, jax.numpy

    def test_an_array_keeps_its_pixels_while_other_frames_pass(self):
        producer, consumer = self.link()
        # Rows of 512 bytes have no padding, and JAX reads those in place.
        for width, convert in (
            (7, self.jnp.asarray),
            (512, self.jnp.asarray),
            (512, self.jnp.from_dlpack),
            (7, lambda frame: self.jnp.asarray(frame.planes[0])),
            (7, lambda frame: self.jnp.from_dlpack(frame.copy(dense=True))),
        ):
            producer.publish_copy(picture(5, width), "GRAY8")
            array = convert(consumer.receive(10))
            for seed in range(1, 20):
                producer.publish_copy(picture(5, width, seed=seed), "GRAY8")
                consumer.receive(10)
            self.assertEqual(array.tolist(), picture(5, width).tolist())
            if TARGET == "cuda":
                self.assertEqual(array.device.platform, "gpu")

    def test_an_array_can_be_published(self):
        producer, consumer = self.link()
        producer.publish_copy(self.jnp.full((5, 7), 9, "uint8"), "GRAY8", stream=0)
        self.assertEqual(consumer.receive(10).tobytes(), b"\x09" * 35)

    @only_on("cuda")
    def test_a_frame_is_held_until_the_computation_that_reads_it_is_complete(self):
        @self.jax.jit
        def slow_zero(matrix):
            for _ in range(20):
                matrix = matrix @ matrix
            return matrix[0, 0].astype("int32")

        read = self.jax.jit(lambda array, zero: array.astype("int32").sum() + zero)
        producer, consumer = self.link()
        matrix = self.jnp.zeros((8192, 8192))
        for _ in range(2):  # The first time, it compiles.
            producer.publish_copy(picture(1, 512), "GRAY8")
            total = read(self.jnp.from_dlpack(consumer.receive(10)), slow_zero(matrix))
            was_running = not total.is_ready()
            while not total.is_ready():
                producer.publish_copy(picture(1, 512, seed=9), "GRAY8")
                consumer.receive(10)
            self.assertEqual(total.item(), sum(picture(512)))
        self.assertTrue(was_running)


@needs_module("onnxruntime")
class OnnxRuntime(AppTest):
    def test_it_takes_a_dense_copy(self):
        import onnxruntime

        producer, consumer = self.link()
        for name, shape in (("RGB", (5, 7, 3)), ("RGBP", (3, 5, 7))):
            producer.publish_copy(picture(*shape), name)
            value = onnxruntime.OrtValue.from_dlpack(consumer.receive(10).copy("host", dense=True))
            self.assertEqual(value.numpy().tolist(), picture(*shape).tolist())
