# SPDX-License-Identifier: LGPL-2.1-or-later
"""Consumers with no GPU or with another one, and read-only pools."""

import json
import os

from support import (
    AppTest,
    grey_of,
    needs_module,
    only_on,
    picture,
    publish_grey,
    wait_until,
)

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
REPORT = """
    import json, logging
    logging.basicConfig()
    with cudaipc.Consumer(address, connection_timeout=60, {}) as frames:
        def told(part):
            return part.device, part.tobytes().hex()

        seen = [(*told(f), [told(t) for t in f.tensors.values()]) for f in frames]
        has_cuda = "libcuda.so" in open("/proc/self/maps").read()
        print(json.dumps([seen, frames.stats.copied, has_cuda]))
"""


def tensors_of(producer, value):
    """One on the GPU and one in host memory."""
    import numpy

    on_host = producer.borrow_tensor(2, "uint8", backend="host")
    numpy.asarray(on_host)[:] = value
    return {"gpu": numpy.full(3, value, "uint8"), "host": on_host}


class Downloads(AppTest):
    def join(self, producer, at="", **options):
        count = producer.stats.peers
        consumer = self.consumer(at, **options)
        self.assertTrue(producer.wait_for_consumers(count + 1, 60))
        return consumer

    def publish_in_place(self, producer):
        producer.publish(producer.borrow("GRAY8", 8, 8))

    def test_a_frame_is_downloaded_once_for_all_and_only_if_one_of_them_wants_it(self):
        camera = self.producer()
        in_place = self.join(camera)
        self.publish_in_place(camera)
        self.assertEqual((in_place.receive(10).backend, camera.stats.copied), ("cuda", 0))
        in_place.close()
        wait_until(lambda: camera.stats.peers == 0)

        thinned = self.join(camera, backend="host", max_rate=0.001)
        full = self.join(camera, backend="host", lossless=False, window=1)
        for _ in range(5):
            self.publish_in_place(camera)
        held = [consumer.receive(10) for consumer in (thinned, full)]
        self.assertEqual([(f.backend, f.sequence) for f in held], [("host", 2)] * 2)
        self.assertEqual((camera.stats.copied, thinned.stats.copied), (1, 1))
        self.assertEqual([c["route"] for c in self.status()["consumers"]], ["download"] * 2)

    def test_host_memory_returns_when_the_last_of_them_has_left(self):
        camera, viewer = self.link(backend="host")
        self.publish_in_place(camera)
        viewer.receive(10).release()
        with_downloads = camera.stats.pool_bytes
        viewer.close()
        wait_until(lambda: camera.stats.pool_bytes < with_downloads)

    def test_sizes_may_change_and_packets_come_too(self):
        camera, viewer = self.link(backend="host")
        for turn in range(1, 40):
            pixels = picture(turn, 2 * turn, 3, seed=turn)
            camera.publish_copy(pixels, "RGB")
            self.assertEqual(viewer.receive(10).tobytes(), pixels.tobytes())
            for size in (0, turn, 1000 * turn):
                camera.publish_bytes(bytes([turn]) * size, "application/x-test")
                self.assertEqual(viewer.receive(10).tobytes(), bytes([turn]) * size)

    def test_a_joiner_gets_the_kept_frame(self):
        camera = self.producer(keep_last=True)
        publish_grey(camera, 7)
        self.assertEqual(grey_of(self.consumer(backend="host").receive(60)), 7)
        late = self.python("print(cudaipc.Consumer(address).receive(60).tobytes()[0])", env=NO_GPU)
        self.assertEqual(self.output_of(late), "7\n")

    def test_forwarded_frames_come_along_and_a_hoarder_holds_nothing_upstream(self):
        camera, frames = self.link()
        stage, viewer = self.link(at="b", backend="host")
        hoard = []
        for value in range(8):
            publish_grey(camera, value)
            stage.forward(frames.receive(10), meta={"n": value})
            hoard.append(viewer.receive(10))
        self.assertEqual([(grey_of(f), f.meta["n"]) for f in hoard], [(n, n) for n in range(8)])
        wait_until(lambda: camera.stats.held == 0)

    def test_a_stage_with_no_gpu_forwards_its_downloads_in_place(self):
        camera, frames = self.link(backend="host")
        stage, viewer = self.link(at="b")
        publish_grey(camera, 3)
        stage.forward(frames.receive(10))
        frame = viewer.receive(10)
        self.assertEqual((frame.backend, grey_of(frame), stage.stats.copied), ("host", 3, 0))

    def test_bad_options_are_named(self):
        for make, options in (
            (self.consumer, {"backend": "cpu"}),
            (self.consumer, {"device": -2}),
            (self.producer, {"pool_type": "vm"}),
        ):
            with self.assertRaisesRegex(ValueError, next(iter(options))):
                make(**options)
        child = self.python("cudaipc.Producer(address)", env={"CUDAIPC_POOL_TYPE": "pool"})
        self.assertIn("CUDAIPC_POOL_TYPE is 'pool'", self.output_of(child, 1, "err"))


@needs_module("numpy")
class Routes(AppTest):
    def check(self, options, env, route, device, warnings):
        """A short stream, whose producer closes at once, reaches even a lossy consumer whole."""
        camera = self.producer()
        child = self.python(REPORT.format(options), env=env)
        self.assertTrue(camera.wait_for_consumers(1, 60))
        for value in range(3):
            camera.publish_copy(
                picture(4, 6, seed=value), "GRAY8", tensors=tensors_of(camera, value)
            )
        self.assertEqual(self.status()["consumers"][0]["route"], route)
        camera.close()
        seen, copied, has_cuda = json.loads(self.output_of(child))
        expected = [
            [device, picture(4, 6, seed=n).hex(), [[device, f"0{n}" * 3], [None, f"0{n}" * 2]]]
            for n in range(3)
        ]
        self.assertEqual(seen, expected)
        self.assertGreaterEqual(copied, 3)
        self.assertEqual(self.text_of(child, "err").count("so each is copied"), warnings)
        return has_cuda

    def test_backend_host_gets_frames_and_tensors_and_never_loads_cuda(self):
        self.assertFalse(self.check("backend='host'", {}, "download", None, 0))

    def test_a_process_with_no_gpu_gets_them_in_host_memory_with_one_warning(self):
        self.check("", NO_GPU, "download", None, 1)

    @only_on("simulated")
    def test_another_gpu_gets_them_by_upload_without_peer_access(self):
        self.check("device=1", {}, "upload", 1, 1)

    @only_on("simulated")
    def test_another_gpu_gets_them_by_upload_if_it_is_the_only_one_to_be_seen(self):
        self.check("", {"CUDA_VISIBLE_DEVICES": "1", "CUDAIPC_SIMULATED": "peers"}, "upload", 0, 1)

    @only_on("simulated")
    def test_another_gpu_gets_them_by_peer_access(self):
        self.check("device=1", {"CUDAIPC_SIMULATED": "peers"}, "peer", 1, 1)

    @only_on("simulated")
    def test_a_stage_on_another_gpu_publishes_its_copies_there(self):
        camera, frames = self.link(device=1)
        stage, viewer = self.link(at="b")
        for value in range(20):
            camera.publish_copy(
                picture(4, 6, seed=value), "GRAY8", tensors=tensors_of(camera, value)
            )
            stage.forward(frames.receive(10))
            frame = viewer.receive(10)
            self.assertEqual(
                (frame.device, frame.tobytes()), (1, picture(4, 6, seed=value).tobytes())
            )
            self.assertEqual([t.device for t in frame.tensors.values()], [1, None])
            self.assertEqual(frame.tensors["gpu"].tobytes(), bytes([value]) * 3)
        self.assertEqual(stage.stats.copied, 20)

    @only_on("simulated")
    def test_stat_gives_a_mig_instance_its_own_prefix(self):
        code = "p = cudaipc.Producer(address); p.publish(p.borrow('RGB', 2, 2)); signal.pause()"
        self.python(code, env={"CUDAIPC_SIMULATED": "mig"})
        self.assertRegex(wait_until(lambda: self.status(None).get("gpu")), "^MIG-a0a0")


class Vmm(AppTest):
    def test_descriptors_grow_by_block_and_not_by_frame(self):
        camera, viewer = self.link({"pool_type": "vmm"}, window=64)
        publish_grey(camera, 0)
        viewer.receive(10).release()
        before = len(os.listdir("/proc/self/fd"))
        held = []
        for _ in range(60):
            camera.publish(camera.borrow("NV12", 640, 360))
            held.append(viewer.receive(10))
        self.assertEqual(self.status()["pool_type"], "vmm")
        # Both ends are in this process, and the simulated driver has a descriptor for each handle.
        self.assertLess(len(os.listdir("/proc/self/fd")) - before, 40)

    @only_on("cuda")
    @needs_module("torch")
    def test_a_stray_write_fails_in_the_writer_alone_and_says_why(self):
        camera, viewer = self.link({"pool_type": "vmm"})
        writer = self.python(
            """
            import logging, torch
            logging.basicConfig()
            with cudaipc.Consumer(address) as frames:
                frame = frames.receive(60)
                torch.from_dlpack(frame).add_(1)
                torch.cuda.synchronize()
            """
        )
        self.assertTrue(camera.wait_for_consumers(2, 120))
        publish_grey(camera, 5)
        self.assertIn("which is mapped read-only", self.output_of(writer, None, "err"))
        self.assertNotEqual(writer.returncode, 0)
        self.assertEqual(grey_of(viewer.receive(10)), 5)
        publish_grey(camera, 6)
        self.assertEqual(grey_of(viewer.receive(10)), 6)
