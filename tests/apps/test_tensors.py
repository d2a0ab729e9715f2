# SPDX-License-Identifier: LGPL-2.1-or-later
"""Tensors on frames, and frames that are only tensors."""

import ctypes
import time
from functools import partial

from support import (
    BACKEND,
    AppTest,
    needs_elements,
    needs_module,
    only_on,
    picture,
    publish_grey,
    wait_until,
)

SLOW = 1_000_000_000  # GPU clock cycles.
NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
OTHER_TYPES = "complex64 complex128 bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn_x2 int4"


def described(frame):
    return {name: (t.dtype, t.shape, t.backend, t.tobytes()) for name, t in frame.tensors.items()}


@needs_module("numpy")
class Tensors(AppTest):
    def setUp(self):
        super().setUp()
        import numpy

        self.np = numpy

    def on_host(self, tensor):
        return self.np.asarray(tensor.copy("host"))

    def test_every_type_and_shape_of_numpy_crosses_and_may_change_with_each_frame(self):
        camera, viewer = self.link()
        for number, name in enumerate([*NUMPY_TYPES.split(), "complex64", ">i4", ">f2"]):
            block = self.np.arange(2**8 * 3).astype(name)
            arrays = {
                "scalar": block[5],
                "eight": block[: 2**8].reshape([2] * 8),
                "empty": block[:0].reshape(0, 4),
                "strided": block.reshape(-1, 3)[::2, 1:].T,
                "large": self.np.resize(block, 20_000 * (number + 1)).astype(name),
            }
            camera.publish_tensors(arrays)
            frame = viewer.receive(10)
            self.assertEqual(list(frame.tensors), list(arrays))
            for key, tensor in frame.tensors.items():
                self.assertEqual((tensor.dtype, tensor.backend), (block.dtype.name, BACKEND))
                self.assertEqual(tensor.shape, arrays[key].shape)
                self.np.testing.assert_array_equal(self.on_host(tensor), arrays[key])
        self.assertRaisesRegex(BufferError, "use frame.tensors", frame.__dlpack__)

    def test_sixteen_borrowed_tensors_of_any_type_cross_a_stage_of_elements_in_place(self):
        camera = self.producer()
        stage = self.relay("", "b")
        viewer = self.consumer("b")
        wait_until(lambda: len(stage.stats("sink")["clients"]) == 1)
        names = [*NUMPY_TYPES.split()[:9], *OTHER_TYPES.split()]
        for publish in (
            camera.publish_tensors,
            partial(camera.publish, camera.borrow("NV12", 64, 48)),
        ):
            tensors = {
                name: camera.borrow_tensor((n % 3, 6), name, backend=("auto", "host")[n % 2])
                for n, name in enumerate(names)
            }
            sent = {name: (name, t.shape, t.backend, t.tobytes()) for name, t in tensors.items()}
            publish(tensors=tensors)
            self.assertEqual(described(viewer.receive(30)), sent)
        self.assertEqual((camera.stats.copied, stage.stats("sink")["copied"]), (0, 0))
        self.assertEqual(stage.all("warning"), [])

    def test_a_source_that_copies_copies_the_tensors_too(self):
        camera = self.producer()
        stage = self.relay("", "b", "lossless=true io-mode=copy")
        viewer = self.consumer("b")
        wait_until(lambda: len(stage.stats("sink")["clients"]) == 1)
        tensors = {"a": self.np.arange(5.0), "none": self.np.zeros((0, 2), "int8")}
        camera.publish_copy(picture(8, 8), "GRAY8", tensors=tensors)
        camera.publish_tensors(tensors)
        expected = {
            name: (str(a.dtype), a.shape, BACKEND, a.tobytes()) for name, a in tensors.items()
        }
        held = [viewer.receive(30) for _ in range(2)]
        self.assertEqual([described(frame) for frame in held], [expected] * 2)
        wait_until(lambda: camera.stats.held == 0)
        wait_until(lambda: [stage.stats(name)["copied"] for name in ("src", "sink")] == [2, 2])

    @needs_elements("yolov8tensordec")
    def test_yolos_output_reaches_the_stock_decoder_and_comes_back_unscrambled(self):
        # For each of three candidates: the centre, the size, and the scores of two classes.
        found = [[20, 16, 8, 12, 0.9, 0], [0, 0, 0, 0, 0, 0], [40, 30, 10, 6, 0, 0.8]]
        output = self.np.ascontiguousarray(self.np.array([found], "float32").transpose(0, 2, 1))
        labels = self.directory / "labels"
        labels.write_text("cat\ndog\n")
        producer = self.producer()
        self.relay("", "2", middle=f"yolov8tensordec label-file={labels}")
        consumer = self.consumer("2")
        wait_until(lambda: consumer.stats.peers)
        producer.publish_copy(picture(48, 64, 3), "RGB", tensors={"yolo-v8-out": output})
        frame = consumer.receive(20)
        boxes = {(region.label, *region[:4]) for region in frame.regions}
        self.assertEqual(boxes, {("cat", 16, 10, 8, 12), ("dog", 35, 27, 10, 6)})
        # The element has it as onnxinference gives it: labelled as in columns, and in C's order.
        self.assertEqual(self.on_host(frame.tensors["yolo-v8-out"]).tolist(), output.tolist())

    def test_a_capsule_names_the_dlpack_version_that_has_its_type(self):
        producer = self.producer()
        pointer = ctypes.PYFUNCTYPE(
            ctypes.POINTER(ctypes.c_uint32), ctypes.py_object, ctypes.c_char_p
        )
        version_in = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))
        for dtype, wanted in (("float32", [1, 0]), ("float8_e4m3fn", [1, 1])):
            capsule = producer.borrow_tensor(4, dtype).__dlpack__(max_version=(1, 1))
            self.assertEqual(version_in(capsule, b"dltensor_versioned")[:2], wanted)

    def test_a_borrowed_tensor_is_written_in_place(self):
        camera, viewer = self.link()
        tensor = camera.borrow_tensor([2, 3], self.np.float32, backend="host")
        self.np.asarray(tensor)[:] = [[1, 2, 3], [4, 5, 6]]
        camera.publish_tensors({"a": tensor}, meta={"n": 1})
        got = self.np.asarray(viewer.receive(10).tensors["a"])
        self.assertEqual((got.tolist(), got.flags.writeable), ([[1, 2, 3], [4, 5, 6]], False))
        self.assertEqual((camera.stats.copied, got.ctypes.data % 256), (0, 0))
        with self.assertRaisesRegex(ValueError, "borrow a new one for each frame"):
            camera.publish_tensors({"a": tensor})

    def test_with_the_default_backend_an_array_of_the_host_stays_there(self):
        camera, viewer = self.link({"backend": "auto"})
        camera.publish_copy(picture(8, 8), "GRAY8", tensors={"a": self.np.ones(2)})
        frame = viewer.receive(10)
        self.assertEqual(
            (frame.backend, frame.tensors["a"].backend), (camera_backend(camera), "host")
        )

    def test_a_tensor_holds_its_frame_and_a_copy_does_not(self):
        camera, viewer = self.link()
        camera.publish_copy(picture(8, 8), "GRAY8", tensors={"a": self.np.full(100_000, 7)})
        with viewer.receive(10) as frame:
            tensor, copied = frame.tensors["a"], frame.copy()
        for value in range(20):
            camera.publish_copy(picture(8, 8), "GRAY8", tensors={"a": self.np.full(100_000, value)})
            viewer.receive(10).release()
        self.assertEqual((set(self.on_host(tensor)), viewer.stats.held), ({7}, 1))
        del tensor
        wait_until(lambda: camera.stats.held == 0)
        self.assertEqual(set(self.on_host(copied.tensors["a"])), {7})

    def test_a_stage_adds_its_tensors_and_replaces_those_of_the_same_name(self):
        (camera, frames), (results, viewer) = self.link(), self.link(at="b")
        hoarder, hoard = self.consumer("b", lossless=False), []
        self.assertTrue(results.wait_for_consumers(2, 60))
        for n in range(20):
            camera.publish_copy(picture(8, 8), "GRAY8", tensors={"a": bytes([n]), "b": b"old"})
            frame = frames.receive(10)
            results.forward(frame, tensors={"b": b"new", "c": frame.tensors["a"]})
            hoard += [hoarder.receive(10)] if n < 8 else []
            got = {name: t.tobytes() for name, t in viewer.receive(10).tensors.items()}
            self.assertEqual(got, {"a": bytes([n]), "b": b"new", "c": bytes([n])})
        self.assertEqual([one.tensors["a"].tobytes()[0] for one in hoard], list(range(8)))
        self.assertEqual(results.stats.copied, 0)

    def test_a_slow_consumer_of_tensors_gets_the_newest_and_memory_stays_bounded(self):
        camera, viewer = self.link({"rate": 10}, lossless=False, window=2)
        for n in range(300):
            camera.publish_tensors({"a": self.np.full(1 + n % 50 * 1000, n)})
            wait_until(lambda n=n: viewer.stats.skipped == n)
        frame = viewer.receive(10)
        self.assertEqual((self.on_host(frame.tensors["a"])[0], frame.rate), (299, 10))
        self.assertLess(camera.stats.pool_bytes, 8 << 20)

    def test_each_limit_is_named_at_once_and_nothing_is_published(self):
        (camera, frames), results = self.link(), self.producer("b")
        one = self.np.zeros(1)
        start = time.monotonic()
        for tensors, error, words in (
            ({str(n): one for n in range(17)}, ValueError, "limit of 16"),
            ({"a": one.reshape([1] * 9)}, ValueError, "'a'.*limit of 8"),
            ({"x" * 257: one}, ValueError, "limit of 256 bytes"),
            ({"": one}, ValueError, "without a name"),
            ({1: one}, TypeError, "name is 1"),
            ({"a": [1, 2]}, TypeError, "'a': list supports neither"),
            ({"a": self.np.array(["text"])}, ValueError, "no plain numbers"),
            ({"a": results.borrow_tensor(1, "int8")}, ValueError, "from this producer"),
            ([one], TypeError, "give a dict"),
        ):
            self.assertRaisesRegex(error, words, camera.publish_tensors, tensors)
        for shape, dtype, words in (
            ((1 << 30, 2), "float32", "4 GiB"),
            ((0, 1 << 62, 1 << 62), "int8", "4 GiB"),
            ((1 << 70,), "int8", "4 GiB"),
            ((-1,), "int8", "negative"),
            ((1,), "float", "with its size"),
            ((1,), "str", "with its size"),
        ):
            self.assertRaisesRegex(ValueError, words, camera.borrow_tensor, shape, dtype)
        self.assertLess(time.monotonic() - start, 5)
        self.assertEqual(camera.stats.frames, 0)

        camera.publish_tensors({str(n): one for n in range(16)})
        with self.assertRaisesRegex(ValueError, "17 tensors exceeds the limit of 16"):
            results.forward(frames.receive(10), tensors={"more": one})


def camera_backend(camera):
    return camera.borrow("GRAY8", 8, 8).backend


@needs_module("torch")
@only_on("host", "cuda")
class PyTorchTensors(AppTest):
    def setUp(self):
        super().setUp()
        import torch

        self.torch = torch
        self.device = "cuda" if BACKEND == "cuda" else "cpu"

    def test_a_models_outputs_cross_as_they_are(self):
        torch, (camera, viewer) = (
            self.torch,
            self.link({"backend": BACKEND.replace("cuda", "auto")}),
        )
        block = torch.arange(24.0, device=self.device, requires_grad=True).reshape(4, 6)
        arrays = {
            "with a gradient": block,
            "sliced": block.half()[:, :4],
            "bfloat": block.bfloat16().T,
            "bool": block > 5,
            "scalar": block.sum(),
            "none": block[block[:, 0] < 0],
            "host": block.detach().cpu().long(),
            "conjugate": torch.complex(block, block).conj(),
        }
        camera.publish_tensors(arrays)
        for name, tensor in viewer.receive(10).tensors.items():
            got = torch.from_dlpack(tensor)
            self.assertEqual((got.dtype, got.device), (arrays[name].dtype, arrays[name].device))
            self.assertTrue(torch.equal(got, arrays[name]), name)
        self.assertEqual(camera.borrow_tensor((), torch.bfloat16).dtype, "bfloat16")

    @only_on("cuda")
    def test_a_frame_waits_for_the_work_on_its_tensors_and_is_held_for_the_work_that_reads_them(
        self,
    ):
        torch, side = self.torch, self.torch.cuda.Stream()
        camera, frames = self.link({"backend": "host"})
        results, viewer = self.link(at="b")
        kept = torch.zeros(4, device="cuda")
        for value, cycles in ((1, 1), (2, SLOW)):
            publish_grey(camera, 0)
            tensor = results.borrow_tensor(4, "float32")
            with torch.cuda.stream(side):
                torch.cuda._sleep(cycles)
                torch.from_dlpack(tensor).fill_(value)
            results.forward(frames.receive(10), tensors={"a": tensor})
            del tensor
            self.assertTrue(cycles == 1 or not side.query(), "forwarding waited for the GPU")
            frame = viewer.receive(10)
            self.assertTrue(side.query(), "the frame came before its tensor was written")
            with torch.cuda.stream(side):
                torch.cuda._sleep(cycles)
                kept.copy_(torch.from_dlpack(frame.tensors["a"]))
            del frame
            wait_until(lambda: results.stats.held == camera.stats.held == 0)
            self.assertTrue(side.query(), "the frame was released under its reader")
            self.assertEqual(kept.tolist(), [value] * 4)
