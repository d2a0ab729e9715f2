# SPDX-License-Identifier: LGPL-2.1-or-later
"""Peers that are killed, frozen, or merely unhelpful. Some measure the GPU's memory."""

import socket
import time

from harness import (
    CUDA_MEMORY,
    POOL_STEP,
    Scenario,
    gpu_memory,
    memory_in_use,
    only_on,
    stamp_caps,
    wait_until,
)


class ProducerFails(Scenario):
    def test_held_frames_survive_a_kill_and_the_source_goes_on_with_other_caps(self):
        first = self.producer(source="fps=100 id=1")
        consumer = self.consumer(check="hold=4")
        consumer.gets_frames()
        first.kill()
        self.assertEqual(consumer.expect("cudaipc-disconnected")["reason"], "lost")
        self.assertIn("lost the producer", consumer.expect("warning"))
        self.assertEqual(consumer.stats("check")["held"], 4)

        self.producer(source="fps=100 id=2", caps=stamp_caps(200, 100))
        consumer.gets_frames(20)
        counts = consumer.stats("check")
        self.assertEqual((counts["producer"], counts["width"]), (2, 200))
        self.assertEqual((counts["wrong"], counts["backwards"]), (0, 0))
        self.assertEqual(consumer.all("eos"), [])

    def test_a_loss_is_an_error_after_connection_timeout_and_never_eos(self):
        producer = self.producer()
        consumer = self.consumer("connection-timeout=1")
        consumer.gets_frames()
        killed_at = time.monotonic()
        producer.kill()
        self.assertIn("no producer at", consumer.take_error())
        self.assertGreaterEqual(time.monotonic() - killed_at, 1)
        consumer.finish()
        self.assertEqual(consumer.all("eos"), [])

    @only_on("cuda")
    def test_a_context_of_our_own_takes_at_most_280_mebibytes(self):
        if not CUDA_MEMORY:
            self.skipTest("no gstreamer-cuda")
        self.producer()
        self.consumer().gets_frames()
        before = gpu_memory()
        self.consumer(flags=["--bare"]).gets_frames()
        taken = (gpu_memory() - before) >> 20
        print(f"# a consumer takes {taken} MiB")
        self.assertTrue(50 < taken <= 280, taken)

    def test_a_dead_producers_memory_returns_on_release_while_the_source_waits(self):
        consumer = self.consumer(check="hold=4")
        consumer.expect("started")
        baseline = memory_in_use(consumer)
        producer = self.producer(caps=stamp_caps(1920, 1080), source="fps=30")
        consumer.gets_frames()
        producer.kill()
        consumer.expect("cudaipc-disconnected")
        self.assertGreaterEqual(memory_in_use(consumer), baseline + POOL_STEP)
        consumer.ask("set check hold 0")
        wait_until(lambda: memory_in_use(consumer) < baseline + POOL_STEP / 2, "the memory")
        self.assertEqual(consumer.stats("src")["pool-bytes"], 0)

    def test_forward_eos_false_rides_through_clean_restarts(self):
        consumer = self.consumer("forward-eos=false lossless=true")
        for restart in range(1, 5):
            ends = restart % 2
            source = f"id={restart} " + ("num-buffers=10" if ends else "fps=100")
            producer = self.producer("sync=false" + " min-clients=1" * ends, source)
            wait_until(lambda n=restart: consumer.stats("check")["producer"] == n)
            if ends:
                producer.expect("eos")
            producer.finish()
            consumer.expect("cudaipc-disconnected", restart)
        self.assertEqual(consumer.all("eos") + consumer.all("warning"), [])

    def test_a_producer_may_exit_before_the_consumer_has_imported(self):
        producer = self.producer("min-clients=2 sync=false", "num-buffers=6")
        late = self.consumer("lossless=true")
        late.expect("cudaipc-connected")
        late.freeze()
        self.consumer("lossless=true", flags=["--exit-on-eos"]).expect("eos")
        producer.expect("eos")
        # A producer that exits by itself would count the late consumer's socket as a leak.
        producer.ask("state null")
        producer.kill()
        late.thaw()
        late.expect("eos")
        self.assertEqual(late.stats("check")["frames"], 6)

    def test_a_frozen_producer_keeps_no_source_from_stopping(self):
        producer = self.producer()
        consumer = self.consumer(check="hold=2")
        consumer.gets_frames()
        producer.freeze()
        self.assertLess(consumer.ask("state null"), 1)
        consumer.finish()


class ConsumerFails(Scenario):
    """Beside a healthy lossless consumer, which must get every frame of a live producer."""

    def setUp(self):
        super().setUp()
        self.source = self.producer("stall-timeout=0", "fps=100")
        self.witness = self.consumer("lossless=true")
        self.witness.gets_frames()

    def troublemaker(self, source="", check=""):
        peer = self.consumer(source, check)
        peer.gets_frames(2)
        return peer

    def check_that_nobody_else_suffers(self):
        started = time.monotonic()
        self.witness.gets_frames(150)
        self.assertLess(time.monotonic() - started, 1.5 * 1.25)
        self.assertEqual(self.witness.stats("check")["gaps"], 0)
        # Two windows, the frame being written and a spare.
        self.assertLessEqual(self.source.stats("sink")["pool-bytes"], (2 * 8 + 3) * 512 * 48)
        self.assertLess(self.source.ask("state null"), 1)
        self.witness.expect("eos")

    def test_killed(self):
        self.troublemaker("lossless=true", "hold=4").kill()
        wait_until(lambda: len(self.source.stats("sink")["clients"]) == 1)
        self.check_that_nobody_else_suffers()

    def test_frozen(self):
        frozen = self.troublemaker(check="hold=3")
        frozen.freeze()
        self.check_that_nobody_else_suffers()
        frozen.thaw()
        frozen.expect("eos")

    def test_hoarding(self):
        hoarder = self.troublemaker("io-mode=import", "hold=1000")
        self.check_that_nobody_else_suffers()
        self.assertLessEqual(hoarder.stats("check")["held"], 8)

    def test_paused(self):
        self.troublemaker().ask("state paused")
        self.check_that_nobody_else_suffers()

    def test_finished(self):
        self.consumer("lossless=true num-buffers=5").expect("eos")
        self.check_that_nobody_else_suffers()

    def test_silent_after_connecting(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent:
            silent.connect(self.address)
            self.check_that_nobody_else_suffers()


class Stalls(Scenario):
    def test_a_frozen_lossless_consumer_is_skipped_and_recovers(self):
        producer = self.producer("stall-timeout=0.5")
        consumer = self.consumer("lossless=true client-name=recorder")
        consumer.gets_frames()
        consumer.freeze()
        self.assertIn("'recorder' has blocked the producer", producer.expect("warning"))
        producer.gets_frames(50, "sink")
        consumer.thaw()
        self.assertIn("loses frames until it releases", consumer.expect("warning"))
        consumer.gets_frames(50)
        self.assertEqual(consumer.stats("check")["gaps"], 1)

    def test_a_frozen_lossless_consumer_keeps_no_sink_from_stopping(self):
        producer = self.producer("stall-timeout=0")
        consumer = self.consumer("lossless=true")
        consumer.gets_frames()
        consumer.freeze()
        wait_until(lambda: producer.stats("sink")["held"] == 8)
        self.assertLess(producer.ask("state null"), 1)

    def test_an_idle_link_wakes_no_thread_of_ours(self):
        producer = self.producer("min-clients=1 sync=false", "num-buffers=20")
        consumer = self.consumer("lossless=true forward-eos=false")
        wait_until(lambda: consumer.stats("check")["frames"] == 20)

        def switches():
            tasks = [task for peer in (producer, consumer) for task in peer.proc("task").iterdir()]
            ours = [t for t in tasks if (t / "comm").read_text().startswith(("cudaipc", "src:"))]
            self.assertGreaterEqual(len(ours), 3)
            return [(task / "status").read_text().split("voluntary_ctxt", 1)[1] for task in ours]

        def stays_asleep():
            before = switches()
            time.sleep(0.5)
            return switches() == before

        wait_until(stays_asleep, patience=5)
