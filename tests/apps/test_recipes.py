# SPDX-License-Identifier: LGPL-2.1-or-later
"""The commands of docs/recipes.md as it shows them, and the files in examples/ that they run."""

import array
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import unittest
import zlib

from pages import PageTest, snippet
from support import (
    COMMAND,
    ROOT,
    needs_elements,
    needs_program,
    picture,
    wait_until,
)

EXAMPLES = ROOT / "examples"
UNIT = EXAMPLES / "cudaipc-camera.service"
RATE = 25
SAMPLE_RATE = 48000

# OpenCV and the unit name the distribution's GStreamer, which cannot load a plugin built for a
# later one. The watchdog's tests take seconds, and do not depend on the version.
with_the_distributions_gstreamer = unittest.skipUnless(
    shutil.which("gst-launch-1.0") == "/usr/bin/gst-launch-1.0",
    "only in a build for the distribution's GStreamer",
)


def needs_recorder(test):
    elements = needs_elements("x264enc", "opusenc", "matroskamux")
    return needs_program("ffmpeg")(elements(test))


RECORDER = snippet("docs/recipes.md", "recipes.sh record")
MOVIE = snippet("docs/recipes.md", "movie.mp4")
MP4_RECORDER = snippet("docs/recipes.md", "mp4mux")
PIPE = snippet("docs/recipes.md", "recipes.sh pipe")
CAPTURE = snippet("docs/recipes.md", "opencv_capture.py")
WATCHDOG = snippet("docs/recipes.md", "watchdog.sh")


class RecipeTest(PageTest):
    def setUp(self):
        super().setUp()
        self.recording = self.directory / "talk.mkv"

    def ffmpeg(self, *arguments):
        """Its output. Anything that it has to complain about fails the test."""
        process = self.spawn("ffmpeg", "-v", "error", "-xerror", *arguments)
        self.assertEqual(self.output_of(process, stream="err"), "")
        return (process.logs / "out").read_bytes()

    def record(self, pictures):
        """Starts the recorder, and returns it once it has been sent so many pictures."""
        recorder = self.run_shown(RECORDER)

        def has_enough():
            self.assertIsNone(recorder.poll(), self.text_of(recorder, "err"))
            return any(c["frames"] >= pictures for c in self.status(None).get("consumers", []))

        wait_until(has_enough, "the recorder's pictures")
        return recorder

    def play_recording(self):
        """Each picture's brightness, and the sound, from time 0 of a file that must be finished."""
        entries = "stream=codec_name:format=duration"
        probe = self.spawn("ffprobe", "-of", "json", "-show_entries", entries, self.recording)
        found = json.loads(self.output_of(probe))
        self.assertCountEqual([s["codec_name"] for s in found["streams"]], ["h264", "opus"])
        # The muxer writes its index last of all.
        self.assertIn(b"\x1c\x53\xbb\x6b", self.recording.read_bytes()[-1000:], "no index")

        source = "-copyts", "-i", self.recording
        to_pixel = f"fps={RATE}:start_time=0,scale=1:1,format=gray"
        brightness = self.ffmpeg(*source, "-vf", to_pixel, "-f", "rawvideo", "-")
        aligned = f"aresample={SAMPLE_RATE}:async=1:min_hard_comp=0.001:first_pts=0"
        sound = self.ffmpeg(*source, "-af", aligned, "-ac", "1", "-f", "s16le", "-")
        samples = array.array("h", sound)
        longest = max(len(brightness) / RATE, len(samples) / SAMPLE_RATE)
        self.assertAlmostEqual(longest, float(found["format"]["duration"]), delta=0.1)
        return brightness, samples


@needs_recorder
@needs_elements("decodebin", "qtdemux", "jpegdec")
class Sound(RecipeTest):
    def test_a_recorder_that_joins_late_and_is_interrupted_has_its_sound_in_step(self):
        # A light and a tone that go on and off together, to a pattern that repeats after 2.2 s.
        # Pictures and sound each have a length that loops without a gap.
        is_on = "mod(floor(837/pow(2,floor({}*5+0.001))),2)".format
        light = f"color=s=64x48:r={RATE}:d=2.2,geq=lum='255*{is_on('T')}':cb=128:cr=128"
        tone = f"aevalsrc='0.5*sin(2*PI*1000*t)*{is_on('t')}':s={SAMPLE_RATE}:d=2.2"
        once = self.directory / "once.mov"
        inputs = "-f", "lavfi", "-i", light, "-f", "lavfi", "-i", tone
        self.ffmpeg(*inputs, "-c:v", "mjpeg", "-c:a", "pcm_s16le", once)
        movie = self.directory / "movie.mp4"
        self.ffmpeg("-stream_loop", "50", "-i", once, "-c", "copy", "-f", "mov", movie)

        self.run_shown(MOVIE)
        wait_until(lambda: self.status(None).get("frames", 0) >= 7, "the movie to play")
        recorder = self.record(3 * RATE)
        recorder.send_signal(signal.SIGINT)
        self.output_of(recorder)

        brightness, samples = self.play_recording()
        step = SAMPLE_RATE // RATE
        # A millisecond from the middle of each picture, so they may differ by half a picture.
        middles = range(step // 2, len(samples) - 48, step)
        heard = "".join("#" if max(samples[at : at + 48]) > 8000 else "." for at in middles)
        seen = "".join("#" if value > 128 else "." for value in brightness)
        # One stream may start before the other, and end after it.
        shared = slice(RATE // 2, min(len(seen), len(heard)) - 1)
        self.assertEqual(seen[shared], heard[shared])
        self.assertGreaterEqual(seen[shared].count(".#"), 2, seen)


@needs_program("ffmpeg")
@needs_elements("x264enc", "h264parse", "mp4mux")
class Mp4(RecipeTest):
    def test_the_recording_survives_a_producer_that_is_terminated(self):
        camera = self.launch(
            "videotestsrc is-live=true ! video/x-raw,format=I420,width=64,height=48 ! "
            f"x264enc tune=zerolatency ! cudapoolsink address={self.address}"
        )
        recorder = self.run_shown(MP4_RECORDER)
        wait_until(lambda: any(c["frames"] >= 30 for c in self.status(None).get("consumers", [])))
        camera.terminate()
        self.output_of(camera, -signal.SIGTERM)
        self.assertIn("lost the producer", self.output_of(recorder, None))
        self.assertNotEqual(recorder.returncode, 0)
        pixels = self.ffmpeg("-i", self.directory / "out.mp4", "-f", "rawvideo", "-")
        self.assertGreaterEqual(len(pixels) // (64 * 48 * 3 // 2), 25)


class Warnings(unittest.TestCase):
    def test_no_recipe_hides_them(self):
        pages = [*EXAMPLES.glob("**/*.*"), *ROOT.glob("docs/*.md"), ROOT / "README.md"]
        for page in (page for page in pages if page.suffix != ".pyc"):
            self.assertNotRegex(page.read_text(), r"gst-launch-1.0\W+(-e\W+)?(-q|--quiet)", page)


@needs_program("ffmpeg")
@needs_elements("videoconvert", "matroskamux")
class FFmpeg(RecipeTest):
    def through_ffmpeg(self, frames, name, pixel_format):
        """The pixels in the file that FFmpeg writes."""
        pipe = self.run_shown(PIPE)
        with self.producer(rate=RATE) as producer:
            self.assertTrue(producer.wait_for_consumers(1, 60))
            for number, frame in enumerate(frames):
                producer.publish_copy(frame, name, pts=number * 10**9 // RATE)
        self.assertIn(f" {RATE} fps", self.output_of(pipe, stream="err"))
        copy = self.directory / "copy.mkv"
        return self.ffmpeg("-i", copy, "-pix_fmt", pixel_format, "-f", "rawvideo", "-")

    def test_ffmpeg_gets_every_pixel_of_i420(self):
        shapes = (48, 64), (24, 32), (24, 32)
        frames = [[picture(*s, seed=3 * n + i) for i, s in enumerate(shapes)] for n in range(20)]
        sent = b"".join(plane for frame in frames for plane in frame)
        self.assertEqual(self.through_ffmpeg(frames, "I420", "yuv420p"), sent)

    def test_ffmpeg_gets_every_pixel_of_rgb_whose_rows_are_padded(self):
        frames = [picture(30, 54, 3, seed=n) for n in range(20)]
        self.assertEqual(self.through_ffmpeg(frames, "RGB", "rgb24"), b"".join(frames))

    def test_ffmpeg_gets_the_picture_of_i420_whose_rows_are_padded(self):
        no_colour = memoryview(b"\x80" * 15 * 27).cast("B", (15, 27))
        frames = [[picture(30, 54, seed=n), no_colour, no_colour] for n in range(5)]
        luma = b"".join(frame[0] for frame in frames)
        greys = [min(max((value - 16) * 255 / 219, 0), 255) for value in luma]
        green = self.through_ffmpeg(frames, "I420", "rgb24")[1::3]
        self.assertLess(max(abs(a - b) for a, b in zip(green, greys, strict=True)), 4)


@with_the_distributions_gstreamer
@needs_elements("videoconvert", "appsink")
class OpenCV(RecipeTest):
    def setUp(self):
        super().setUp()
        probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('cv2'))"
        if subprocess.run(["/usr/bin/python3", "-c", probe], check=False).returncode != 0:
            self.skipTest("no python3-opencv")

    def check_pictures(self, reader):
        producer = self.producer(rate=30)
        self.assertTrue(producer.wait_for_consumers(1, 60), self.text_of(reader, "err"))
        expected = []
        for seed in range(5):
            # A row of 162 bytes is padded in GStreamer, and not in OpenCV.
            rgb = picture(30, 54, 3, seed=seed)
            bgr = bytearray(rgb)
            bgr[0::3], bgr[2::3] = bgr[2::3], bgr[0::3]
            expected.append(f"54x30 crc32 {zlib.crc32(bgr):08x}")
            producer.publish_copy(rgb, "RGB")
            wait_until(
                lambda: self.text_of(reader).count("crc32") == len(expected) or reader.poll(),
                "OpenCV's picture",
            )
        producer.close()
        self.assertEqual(self.output_of(reader).splitlines(), expected)

    def test_video_capture_gets_each_picture_as_bgr_and_then_the_end(self):
        self.check_pictures(self.run_shown(CAPTURE))

    def test_video_capture_takes_an_address_with_spaces_and_quotes(self):
        self.address += ' "front door" ! 2'
        self.check_pictures(self.run_here("examples/opencv_capture.py", self.address))


@with_the_distributions_gstreamer
@needs_elements("videotestsrc")
class Watchdog(RecipeTest):
    def watch(self, seconds, *command, env=None):
        return self.run_here("examples/watchdog.sh", self.address, seconds, *command, env=env)

    def reason_for_killing(self, producer):
        said = self.output_of(producer, -signal.SIGKILL, "err")
        self.assertIn("watchdog: killing the producer", said)
        return said

    def test_a_producer_is_left_alone_until_it_is_frozen(self):
        # The real command, behind a script that notes each of its verdicts.
        verdicts, spy = self.directory / "verdicts", self.directory / "cudaipc"
        verdicts.touch()
        spy.write_text(f'#!/bin/sh\n"{COMMAND}" "$@"\ns=$?\nprintf $s >>"{verdicts}"\nexit $s\n')
        spy.chmod(0o755)
        path = f"{self.directory}:{os.environ['PATH']}"
        producer = self.run_shown(WATCHDOG, env={"PATH": path})

        wait_until(lambda: verdicts.read_text().count("0") >= 3 or producer.poll(), "three checks")
        self.assertIsNone(producer.poll(), self.text_of(producer, "err"))
        producer.send_signal(signal.SIGSTOP)
        self.assertIn("does not answer", self.reason_for_killing(producer))
        self.assertRegex(verdicts.read_text(), "011$")

    def test_a_producer_that_answers_but_has_no_more_frames_is_killed(self):
        producer = self.producer()
        producer.publish_copy(picture(8, 8), "GRAY8")
        watched = self.watch("0.5", "sleep", "600", env={"WATCHDOG_START": "1"})
        self.assertRegex(self.reason_for_killing(watched), "older than|does not answer")

    def test_the_exit_status_is_the_producers_and_the_watchdog_leaves_with_it(self):
        # cat ends only when all that hold the pipe have gone.
        script = 'examples/watchdog.sh cam 2 sh -c "exit 7" 2>&1 | cat'
        process = self.run_here("bash", "-o", "pipefail", "-c", script)
        self.assertEqual(self.output_of(process, 7), "")

    def test_bad_settings_are_named_before_the_producer_starts(self):
        producer = "touch", "started"
        for cause, process in {
            "not '2s'": self.watch("2s", *producer),
            "not 'soon'": self.watch("2", *producer, env={"WATCHDOG_START": "soon"}),
            "ADDRESS SECONDS COMMAND": self.watch("2"),
        }.items():
            self.assertIn(cause, self.output_of(process, 2, "err"))
        self.assertFalse((self.directory / "started").exists())


@with_the_distributions_gstreamer
class Service(RecipeTest):
    def setting(self, name):
        (value,) = re.findall(rf"(?m)^{name}=(.*)", UNIT.read_text().replace("\\\n", " "))
        return value

    @needs_program("systemd-analyze")
    def test_systemd_has_nothing_to_say_about_the_unit(self):
        # A misspelt setting is only a warning, and the machine's own units may have some.
        said = self.output_of(self.spawn("systemd-analyze", "verify", UNIT), stream="err")
        self.assertNotIn(UNIT.name, said)

    @needs_elements("testsrcbin")
    def test_the_unit_reloads_and_its_stop_removes_the_sockets_and_ends_the_streams(self):
        cameras = self.directory / "list"
        cameras.touch()
        command = self.setting("ExecStart").replace("/etc/cudaipc/cameras", str(cameras))
        command = command.replace(f"/run/{self.setting('RuntimeDirectory')}", str(self.directory))
        service = self.run_here(*shlex.split(command))
        wait_until(lambda: "cameras in" in self.text_of(service, "err"), "the service")
        cameras.write_text("cam=testbin://video,is-live=true")
        reload = self.setting("ExecReload").replace("$MAINPID", str(service.pid))
        self.output_of(self.run_here(*shlex.split(reload)))
        wait_until(lambda: self.status(None).get("frames"), "the first frame")
        viewer = self.launch(f"-m cudapoolsrc address={self.address} ! fakesink")
        wait_until(lambda: "cudaipc-connected" in self.text_of(viewer), "the viewer")

        service.terminate()
        self.output_of(service)
        self.assertEqual([*self.directory.glob("cam*")], [])
        self.assertIn("Got EOS", self.output_of(viewer))
