# SPDX-License-Identifier: LGPL-2.1-or-later
"""The log follows each frame, and says why it was copied, dropped or kept waiting."""

from support import AppTest, needs_elements

VIDEO = "videotestsrc num-buffers=6 ! video/x-raw,format=RGBA,width=64,height=48"
ROUND_TRIP = """
    with cudaipc.Producer(address, backend=backend) as producer:
        with cudaipc.Consumer(address, name="a\\nb") as consumer:
            producer.wait_for_consumers(1)
            producer.publish_bytes(b"hello", "text/plain")
            consumer.receive(60)
"""


class Logging(AppTest):
    def logs_of(self, *pipelines, level=6):
        env = {"GST_DEBUG": f"cudaipc*:{level}", "GST_DEBUG_NO_COLOR": "1"}
        processes = [self.spawn("gst-launch-1.0", *text.split(), env=env) for text in pipelines]
        return [self.output_of(process, stream="err") for process in processes]

    @needs_elements("videotestsrc")
    def test_the_elements_follow_a_frame_and_say_why_it_was_copied_and_kept_waiting(self):
        sink, source = self.logs_of(
            f"{VIDEO} ! identity drop-allocation=true ! {self.sink('min-clients=1 sync=false')}",
            f"{self.src('lossless=true window=1 io-mode=copy client-name=slow')}"
            " ! identity sleep-time=50000 ! fakesink",
        )
        for words in (
            "copied into its slot: upstream did not write it into the sink's pool",
            "frame 3 is published",
            "frame 3 goes to 'slow'",
            "waiting for lossless consumer 'slow': its window is full",
            "frame 3 is released by 'slow'",
        ):
            self.assertRegex(sink, rf"cudaipcsink .*<sink> .*{words}")
        for words in ("has arrived", "is received", "is copied: io-mode=copy", "is released"):
            self.assertRegex(source, rf"cudaipcsrc .*<src> frame 3 {words}")

    @needs_elements("videotestsrc")
    def test_level_5_says_why_a_frame_was_dropped_and_follows_no_frame(self):
        logs = "".join(
            self.logs_of(
                f"{VIDEO} ! {self.sink('min-clients=1')}",
                f"{self.src('buffer-size=1')} ! identity sleep-time=400000 ! fakesink",
                level=5,
            )
        )
        self.assertRegex(logs, r"frame \d is dropped: newer ones fill buffer-size")
        self.assertNotIn("is received", logs)

    def test_a_program_gets_the_same_by_a_variable_or_a_call(self):
        for prelude, env in (("", {"CUDAIPC_DEBUG": "6"}), ("\n    cudaipc.set_log_level(6)", {})):
            log = self.output_of(self.python(prelude + ROUND_TRIP, env=env), stream="err")
            self.assertIn(f"producer '{self.address}': frame 1 goes to 'a\\x0ab'", log)
            self.assertIn(f"consumer '{self.address}': frame 1 is received", log)

    def test_it_is_silent_by_default_and_names_a_level_that_is_no_number(self):
        self.assertEqual(self.output_of(self.python(ROUND_TRIP), stream="err"), "")
        process = self.python(ROUND_TRIP, env={"CUDAIPC_DEBUG": "all"})
        self.assertIn("give a level from 0 to 6", self.output_of(process, stream="err"))
