# SPDX-License-Identifier: LGPL-2.1-or-later
"""cudaipc publish. scenarios/test_rtsp.py has it with RTSP cameras."""

import contextlib
import hashlib
import http.server
import itertools
import signal
import socket
import threading
import time

from support import (
    BACKEND,
    BUILD,
    COMMAND,
    AppTest,
    cudaipc,
    needs_elements,
    needs_module,
    only_on,
    wait_until,
)

import harness  # isort: skip

PATTERN = "testbin://video,is-live=true"


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@needs_elements("parsebin", "testsrcbin")
class Publish(AppTest):
    def setUp(self):
        super().setUp()
        self.cameras, self.list = self.directory / "cameras", self.directory / "list"
        self.address = f"{self.cameras}/"

    def publish(self, *words):
        return self.spawn(COMMAND, "publish", self.cameras, *words)

    def await_log(self, process, text, count=1):
        wait_until(lambda: self.text_of(process, "err").count(text) >= count, text)

    def viewer(self, name):
        viewer = self.consumer(name, lossless=False)
        self.assertIsNotNone(viewer.receive(60))
        return viewer

    def assert_undisturbed(self, viewer):
        while viewer.receive(0):
            pass
        self.assertEqual([viewer.receive(60).connection for _ in range(3)], [1] * 3)

    def need_decoder(self):
        self.need_elements("h264parse", "nvh264dec" if BACKEND == "cuda" else "avdec_h264")

    def test_a_file_waits_arrives_whole_and_ends(self):
        self.need_decoder()
        publisher = self.publish(f"film={self.media('bigbuckbunny.mp4')}", "--history=9")
        self.await_log(publisher, "film: ")
        sums, packets = [], self.consumer("encoded/film", rewind=9)
        for frame in self.consumer("film", lossless=None):
            luma, rest = frame.tobytes()[: 1280 * 720], frame.tobytes()[1280 * 720 :]
            chroma = rest[::2] + rest[1::2] if frame.format == "NV12" else rest
            sums.append(hashlib.md5(luma + chroma).hexdigest())
            self.assertEqual(frame.backend, BACKEND)
            if len(sums) == 60 and harness.CUDA_MEMORY:
                self.assertLess(self.status(address=self.cameras / "film")["copied"], 10)
            packets.receive(0) if len(sums) < 100 else packets.close()
        self.assertEqual(sums, self.media("bigbuckbunny.i420.md5").read_text().split())
        self.assertNotIn("copying each frame", self.output_of(publisher, stream="err"))

    @needs_elements("udpsrc", "x264enc", "mpegtsmux", "tsdemux", "mp4mux")
    def test_a_missing_camera_garbage_and_a_new_size_harm_no_other(self):
        self.need_decoder()
        ports = free_port(), free_port()
        (self.directory / "junk").write_bytes(bytes(range(256)) * 99)
        publisher = self.publish(
            f"well={PATTERN}",
            f"absent=file://{self.directory}/absent",
            f"junk={self.directory}/junk",
            f"noise=udp://127.0.0.1:{ports[0]}",
            f"changing=udp://127.0.0.1:{ports[1]}",
            "--history=5",
        )
        well = self.viewer("well")
        self.launch(
            "audiotestsrc wave=white-noise is-live=true samplesperbuffer=512 ! "
            f"udpsink host=127.0.0.1 port={ports[0]}"
        )
        changing = self.consumer("changing", lossless=False)
        for width in (320, 640):
            camera = self.launch(
                f"videotestsrc is-live=true ! video/x-raw,format=I420,width={width},height=240 ! "
                "x264enc tune=zerolatency speed-preset=ultrafast key-int-max=10 ! "
                f"mpegtsmux alignment=7 ! udpsink host=127.0.0.1 port={ports[1]}"
            )
            wait_until(lambda width=width: changing.receive(60).width == width)
            if width == 320:
                clip = self.cameras / "encoded/changing", self.directory / "now.mp4", "--after=0.3"
                self.output_of(self.spawn(COMMAND, "clip", *clip))
            camera.kill()
        for name in ("absent", "junk", "noise"):
            self.await_log(publisher, f"cudaipc: {name}: ")
        self.assert_undisturbed(well)
        publisher.terminate()
        self.assertEqual(self.output_of(publisher, stream="err").count("absent: "), 1)
        self.assertEqual([path.name for path in self.cameras.rglob("*")], ["encoded"])

    @needs_elements("souphttpsrc", "multipartdemux", "jpegenc", "jpegdec")
    def test_a_web_camera_that_hangs_up_is_a_loss_and_is_called_again(self):
        still = self.directory / "still.jpg"
        self.output_of(
            self.launch(f"videotestsrc num-buffers=1 ! jpegenc ! filesink location={still}")
        )
        part = b"--next\r\nContent-Type: image/jpeg\r\n\r\n" + still.read_bytes() + b"\r\n"

        class Camera(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
                self.end_headers()
                with contextlib.suppress(OSError):
                    for _ in range(30):
                        self.wfile.write(part)
                        time.sleep(0.03)

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera)
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        threading.Thread(target=server.serve_forever).start()
        uri = f"web=http://127.0.0.1:{server.server_port}/"
        self.spawn(COMMAND, "publish", self.cameras, uri, env={"http_proxy": "", "no_proxy": "*"})
        viewer = self.consumer("web", lossless=None)
        first = viewer.receive(60).connection
        wait_until(lambda: viewer.receive(60).connection > first)

    def test_live_cameras_come_out_on_the_ticks_with_their_own_times(self):
        self.publish(f"a={PATTERN}", f"b={PATTERN}", "--tick=0.25")
        viewers = [self.consumer(name, window=32) for name in "ab"]
        for viewer in viewers:
            viewer.receive(60)
        for viewer in viewers:
            while viewer.receive(0.05):
                pass
            seen = [(viewer.receive(60).pts, time.monotonic() % 0.25) for _ in range(30)]
            steps = [b[0] - a[0] for a, b in itertools.pairwise(seen)]
            self.assertLessEqual(max(steps) - min(steps), 1)
            # Unticked, a third of them would be that early.
            self.assertGreater(sum(phase < 0.08 for _, phase in seen), 20, seen)
            viewer.close()

    def test_a_reload_changes_only_what_has_changed_and_a_bad_line_stops_nothing(self):
        def reload(text, count):
            self.list.write_bytes(text.encode())
            publisher.send_signal(signal.SIGHUP)
            self.await_log(publisher, "cameras in", count)

        self.list.write_text(f"same={PATTERN}\nchanged={PATTERN}\ngone={PATTERN}\n")
        publisher = self.publish("--from", self.list)
        same, changed, gone = map(self.viewer, ("same", "changed", "gone"))
        typed = (
            f'\ufeff# Ours\r\n\r\n same = "{PATTERN}"  # Door\r\nchanged={PATTERN},pattern=ball\r\n'
        )
        reload(f"{typed}gone rtsp://me:s3cret@host\r\n../out={PATTERN}\r\nnew={PATTERN}", 2)
        self.viewer("new")
        wait_until(lambda: changed.receive(60).connection == 2)
        self.list.write_text(typed, "utf-16")
        publisher.send_signal(signal.SIGHUP)
        self.await_log(publisher, "is not UTF-8")
        self.assert_undisturbed(gone)
        reload(typed, 3)
        with self.assertRaises(cudaipc.EndOfStream):
            while gone.receive(60):
                pass
        self.assert_undisturbed(same)
        said = self.text_of(publisher, "err")
        self.assertRegex(said, r"line 5 of .*no name.*\n.*line 6 of .*'../out' cannot be a name")
        self.assertNotIn("s3cret", said)

    def test_bad_usage_is_named_with_no_password(self):
        for cause, *words in (
            ("needs a directory",),
            ("camera 1: it has no name", "rtsp://me:s3cret@host/?a=b"),
            ("camera 1: what follows '=' is no URI", "a=me:s3cret@host/stream"),
            ("no source for 'rtps'", "a=rtps://me:s3cret@host"),
            ("camera 2: an earlier camera has the name 'a'", f"a={PATTERN}", f"a={PATTERN}"),
            *(("cannot be a name", f"{name}={PATTERN}") for name in ("..", "/a", "encoded")),
            ("--tick is 11", f"a={PATTERN}", "--tick=11"),
        ):
            with self.subTest(cause):
                said = self.output_of(self.publish(*words), 2, "err")
                self.assertIn(cause, said)
                self.assertNotIn("s3cret", said)
        self.assertFalse(self.cameras.exists())

    @only_on("cuda")
    def test_eight_decoders_take_one_context(self):
        self.need_decoder()
        film = self.media("bigbuckbunny.mp4")
        publisher = self.spawn(
            *(COMMAND, "publish", self.cameras, *(f"{n}={film}" for n in range(8))),
            env={"GST_DEBUG": "cudacontext:4"},
        )
        for n in range(8):
            self.viewer(str(n))
        # nvcodec makes another for a moment as it loads.
        self.assertIn(self.text_of(publisher, "err").count("Created CUDA context"), (1, 2))

    @needs_module("PIL")
    @needs_elements("jpegdec")
    def test_what_nvdec_cannot_decode_is_decoded_in_software(self):
        from PIL import Image

        photo, env = self.directory / "photo.jpg", {}
        Image.new("RGB", (320, 240), (240, 128, 16)).save(photo, progressive=True)
        if BACKEND == "host":
            # The rival's plugin takes the place of the real one.
            env["GST_PLUGIN_PATH"] = f"{BUILD}/gst:{BUILD}/tests/apps"
            env["GST_REGISTRY"] = str(self.directory / "registry")
        publisher = self.spawn(COMMAND, "publish", self.cameras, f"photo={photo}", env=env)
        frame = self.consumer("photo", lossless=None, backend="host").receive(30)
        self.assertIsNotNone(frame, self.text_of(publisher, "err"))
        colour = cudaipc.vision.batch(frame, 1, "uint8", fit="stretch").tobytes()
        for got, wanted in zip(colour, (240, 128, 16), strict=True):
            self.assertAlmostEqual(got, wanted, delta=3)
        self.await_log(publisher, "decoding with jpegdec" if BACKEND == "cuda" else "trying again")
