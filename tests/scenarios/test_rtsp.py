# SPDX-License-Identifier: LGPL-2.1-or-later
"""Cameras on a real RTSP server on loopback, with rtspsrc's default of 2 s of latency."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import PATIENCE, ROOT, Scenario, wait_until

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

    def camera(self):
        script = Path(__file__).with_name("rtsp_camera.py")
        server = subprocess.Popen(
            ["/usr/bin/python3", script, self.film], env=self.system, stdout=subprocess.PIPE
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

    def test_the_recipe_for_several_cameras_outlives_one_of_them(self):
        page = (ROOT / "docs/elements.md").read_text()
        recipe = re.search(r"```sh\n(share\(\).*?)```", page, re.DOTALL)[1]
        (first, first_url), (_, second_url) = self.camera(), self.camera()
        shell = subprocess.Popen(
            ["sh", "-c", recipe.replace("/run/cams", str(self.directory))],
            env={**os.environ, "CAM1": first_url, "CAM2": second_url},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

        def stop():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait(PATIENCE)

        self.addCleanup(stop)
        dying, living = (
            self.start(self.src(f"address={self.directory}/{n} forward-eos=false") + " ! fakesink")
            for n in (1, 2)
        )
        dying.gets_frames(5, "src")
        living.gets_frames(5, "src")
        first.kill()
        wait_until(lambda: any("lost the producer" in text for text in dying.all("warning")))
        living.gets_frames(25, "src")
        self.assertEqual(living.all("cudaipc-disconnected") + dying.all("eos"), [])
