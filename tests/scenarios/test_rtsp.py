# SPDX-License-Identifier: LGPL-2.1-or-later
"""Cameras on a real RTSP server on loopback."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from harness import BUILD, PATIENCE, Scenario, wait_until

FRAME = 0.04
# A flash and a beep start at each. No two gaps are alike, so no offset can pass for none.
MOMENTS = [1.0, 1.52, 2.4, 3.12, 4.2, 4.8, 5.76, 6.56, 7.72, 8.4, 9.44, 10.68, 11.32, 12.64]


def ffmpeg(*arguments):
    command = ["ffmpeg", "-nostdin", "-hide_banner", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def flashes_and_beeps(path):
    filters = ["-vf", "blackdetect=d=0.1", "-af", "silencedetect=d=0.1:n=-30dB"]
    log = ffmpeg("-copyts", "-i", path, *filters, "-f", "null", "-")
    # The last of each is the end of the file.
    return [
        [float(time) for time in re.findall(rf"{name}_end: ?([\d.]+)", log)][:-1]
        for name in ("black", "silence")
    ]


class Cameras(Scenario):
    def setUp(self):
        super().setUp()
        self.need_elements("rtspsrc", "h264parse", "aacparse", "avdec_h264", "mp4mux")
        self.system = {"PATH": os.defpath, "GST_REGISTRY": str(self.directory / "registry")}
        probe = ["/usr/bin/python3", "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]
        found = subprocess.run(probe, env=self.system, capture_output=True, check=False)
        if found.returncode != 0 or not shutil.which("ffmpeg"):
            self.skipTest("needs FFmpeg, and gst-rtsp-server for Python")
        during = "+".join(f"between(t,{start - 0.001},{start + 0.099})" for start in MOMENTS)
        flashes = f"drawbox=c=white:t=fill:enable='{during}'"
        self.film = self.directory / "film.mp4"
        ffmpeg(
            *("-f", "lavfi", "-i", f"color=s=160x120:r=25,{flashes}"),
            *("-f", "lavfi", "-i", f"aevalsrc='sin(2*PI*1000*t)*({during})':s=16000"),
            *("-t", 30, "-c:v", "libx264", "-bf", 0, "-g", 50, "-sc_threshold", 0, self.film),
        )

    def camera(self, port=0, *login):
        script = Path(__file__).with_name("rtsp_camera.py")
        server = subprocess.Popen(
            ["/usr/bin/python3", script, self.film, str(port), *login],
            env=self.system,
            stdout=subprocess.PIPE,
        )
        self.addCleanup(server.stdout.close)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        return server, f"rtsp://127.0.0.1:{int(server.stdout.readline())}/camera"

    def recorder(self, mode):
        def source(name, count):
            return self.src(
                f"name={name} address={self.directory / name} num-buffers={count}"
                f" timestamp-mode={mode}"
            )

        return self.launch(
            f"{source('video', 100)} ! video/x-h264 ! queue ! mp4mux name=mux"
            f" ! filesink location={self.directory / mode}.mp4"
            f" {source('audio', 85)} ! audio/mpeg ! queue ! mux."
        )

    def test_a_recorder_that_joins_between_key_frames_keeps_sound_and_picture_together(self):
        def sink(name):
            return self.sink(f"name={name} address={self.directory / name} async=false")

        producer = self.start(
            f"rtspsrc name=camera location={self.camera()[1]}"
            f" camera. ! rtph264depay ! h264parse ! video/x-h264,stream-format=avc ! tee name=t"
            f" t. ! queue ! {sink('video')} t. ! queue ! avdec_h264 max-threads=1 ! {sink('raw')}"
            f" camera. ! rtpmp4gdepay ! aacparse ! queue ! {sink('audio')}",
            "--bare",
        )
        producer.expect("started")
        producer.gets_frames(10, "video")
        recorders = {mode: self.recorder(mode) for mode in ("original", "live")}
        raw = self.launch(
            f"-v {self.src(f'address={self.directory}/raw num-buffers=100 lossless=true')}"
            " ! fakesink silent=false"
        )

        times = re.findall(r"chain .*? pts: 0:00:([\d.]+)", self.output_of(raw))
        self.assertEqual(len(times), 100)
        self.assertAlmostEqual(float(times[-1]) - float(times[0]), 99 * FRAME, delta=FRAME)
        for mode, recorder in recorders.items():
            self.output_of(recorder)
            flashes, beeps = flashes_and_beeps(self.directory / f"{mode}.mp4")
            flashes = [flash for flash in flashes if flash < beeps[-1] + FRAME]
            self.assertGreaterEqual(len(flashes), 3, mode)
            for flash in flashes:
                nearest = min(abs(flash - beep) for beep in beeps)
                self.assertLess(nearest, FRAME, f"{mode}: {flashes} against {beeps}")
        producer.kill()

    def publish(self, *words, env=None):
        self.log = self.directory / "log"
        with self.log.open("w") as log:
            command = [BUILD / "tools/command/cudaipc", "publish", self.directory, *words]
            process = subprocess.Popen(command, stderr=log, env={**os.environ, **(env or {})})
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def viewer(self, name):
        viewer = self.start(self.src(f"address={self.directory}/{name}") + " ! fakesink")
        viewer.gets_frames(5, "src")
        return viewer

    def test_a_killed_or_frozen_camera_is_a_loss_harms_no_other_and_comes_back(self):
        (killed, first), (frozen, second), (_, third) = (self.camera() for _ in range(3))
        publisher = self.publish(f"killed={first}", f"frozen={second}", f"well={third}")
        *troubled, well = map(self.viewer, ("killed", "frozen", "well"))
        killed.kill()
        frozen.send_signal(signal.SIGSTOP)
        for viewer, cause in zip(troubled, ("lost the producer", "no picture"), strict=True):
            wait_until(lambda v=viewer, c=cause: c in "".join(v.all("warning")), patience=15)
        self.camera(urlsplit(first).port)
        frozen.send_signal(signal.SIGCONT)
        for viewer in (*troubled, well):
            viewer.gets_frames(10, "src")
            self.assertEqual(viewer.all("eos"), [])
        self.assertEqual(well.all("cudaipc-disconnected"), [])
        publisher.terminate()
        self.assertEqual(publisher.wait(PATIENCE), 0)
        well.expect("eos")

    def test_a_password_works_as_it_is_typed_and_is_shown_nowhere(self):
        server, url = self.camera(0, "me", "s3cr@t/#1")
        publisher = self.publish(
            "--history=2",
            "right=" + url.replace("//", "//me:s3cr%40t%2f#1@"),
            "wrong=" + url.replace("//", "//me:s3cret@"),
            "lost=" + url.replace("//", "//me:s3cr@t@") + "/none?password=s3cret",
            env={"GST_DEBUG": "3,rtsp*:5,cudaipc*:5"},
        )
        viewer = self.viewer("right")
        stat = subprocess.run([publisher.args[0], "stat", self.directory], capture_output=True)
        server.kill()
        wait_until(lambda: viewer.all("warning") and "right: " in self.log.read_text())
        self.assertRegex(self.log.read_text(), "cudaipc: wrong: .*(Unauthorized|authorized)")
        for said in (self.log.read_text(), stat.stdout.decode(), str(viewer.messages)):
            self.assertNotIn("s3cr", said)
