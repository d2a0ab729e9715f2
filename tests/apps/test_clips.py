# SPDX-License-Identifier: LGPL-2.1-or-later
"""cudaipc clip, from cameras whose frames are reordered."""

import json
import signal

from support import COMMAND, AppTest, needs_elements, needs_program, publish_grey, wait_until

RATE = 25
ENCODERS = {
    "h264": "-c:v libx264 -bf 2 -b_strategy 0 -g 10",
    "h265": "-c:v libx265 -x265-params log-level=none:bframes=2:b-adapt=0:keyint=10:open-gop=0",
}


@needs_program("ffmpeg")
@needs_elements("h264parse", "h265parse", "mp4mux", "matroskamux", "matroskademux")
class Clips(AppTest):
    def ffmpeg(self, *arguments, status=0):
        return self.output_of(self.spawn("ffmpeg", "-v", "error", *arguments), status)

    def checksums(self, file):
        lines = self.ffmpeg(
            "-i", file, "-fps_mode", "passthrough", "-f", "framemd5", "-"
        ).splitlines()
        return [line.split()[-1] for line in lines if not line.startswith("#")]

    def camera(self, codec="h264", frames=40):
        """A file that plays in real time, with no decoding times. Returns its pictures."""
        movie = self.directory / f"{codec}.mkv"
        self.ffmpeg(
            "-f", "lavfi", "-i", f"testsrc2=s=128x96:r={RATE}:d=20", *ENCODERS[codec].split(), movie
        )
        self.address = str(self.directory / codec)
        self.producing = self.start(
            f"filesrc location={movie} ! matroskademux ! {self.sink('history=5')}"
        )
        pictures = self.checksums(movie)
        wait_until(lambda: self.now() > frames)
        return pictures

    def now(self):
        return self.producing.stats("sink")["frames"]

    def clip(self, name, *options):
        return self.spawn(COMMAND, "clip", self.address, self.directory / name, *options)

    def span_of(self, name, pictures):
        """Where the clip lies in the movie. It may end among frames that were reordered."""
        found = [pictures.index(picture) for picture in self.checksums(self.directory / name)]
        self.assertEqual(found[:-3], list(range(found[0], found[0] + len(found) - 3)))
        self.assertEqual(found, sorted(set(found)))
        return found[0], found[-1]

    def test_it_has_the_very_pictures_around_now(self):
        for codec in ENCODERS:
            pictures = self.camera(codec)
            started = self.now()
            names = f"{codec} door.MP4", f"{codec} door.mkv"
            for process in [self.clip(name, "--before=1", "--after=0.5") for name in names]:
                self.assertEqual(self.output_of(process, stream="err"), "")
            ended = self.now()
            for name in names:
                with self.subTest(name):
                    first, last = self.span_of(name, pictures)
                    self.assertIn(first, range(started - RATE - 14, started - RATE + 3))
                    self.assertIn(last, range(started + RATE // 2 - 4, ended + 4))
                    probe = self.spawn(
                        "ffprobe", "-of", "json", "-show_format", self.directory / name
                    )
                    length = float(json.loads(self.output_of(probe))["format"]["duration"])
                    self.assertAlmostEqual(length, (last - first + 1) / RATE, delta=0.2)

    def test_one_that_is_cut_short_still_plays(self):
        pictures = self.camera()
        ways = {
            f"{number.name}.{ending}": (number, status)
            for number, status in ((signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL))
            for ending in ("mp4", "mkv")
        }
        running = {
            name: self.clip(name, "--before=1", "--after=60") for name in [*ways, "lost.mp4"]
        }
        wait_until(lambda: sum(c["frames"] > 50 for c in self.status()["consumers"]) == 5)
        for name, (number, status) in ways.items():
            running[name].send_signal(number)
            self.output_of(running[name], status)
        self.producing.kill()
        self.assertIn(
            "is not whole: lost the producer", self.output_of(running["lost.mp4"], 1, "err")
        )
        for name in running:
            with self.subTest(name):
                first, last = self.span_of(name, pictures)
                self.assertGreater(last - first, 30)

    def test_an_existing_file_is_replaced_only_when_asked(self):
        pictures = self.camera(frames=10)
        file = self.directory / "old.mp4"
        file.write_text("precious")
        self.assertIn("add --force", self.output_of(self.clip("old.mp4"), 1, "err"))
        self.assertEqual(file.read_text(), "precious")
        said = self.output_of(self.clip("old.mp4", "--force", "--before=9", "--after=0"), 0, "err")
        self.assertIn("keeps only 5 s", said)
        self.assertEqual(self.span_of("old.mp4", pictures)[0] % 10, 0)
        self.assertEqual([*self.directory.glob("*.part")], [])

    def test_what_cannot_be_a_clip_is_named_and_leaves_no_file(self):
        publish_grey(self.producer(), 1)
        self.assertIn("is 'video/x-raw'", self.output_of(self.clip("a.mp4"), 1, "err"))
        self.assertIn(".mp4 or .mkv", self.output_of(self.clip("a.avi"), 2, "err"))
        self.assertIn("--before needs", self.output_of(self.clip("a.mp4", "--before=3s"), 2, "err"))
        self.assertEqual([*self.directory.glob("a.*")], [])
