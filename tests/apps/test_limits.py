# SPDX-License-Identifier: LGPL-2.1-or-later
"""A link at the limits of its process: crowds, descriptors, address space and file sizes."""

import contextlib
import os
import re
import resource
import shlex
import signal
import socket
import subprocess
import sys

import embedded
from support import (
    BACKEND,
    AppTest,
    cudaipc,
    needs_elements,
    needs_program,
    only_on,
    publish_grey,
    wait_until,
)

MEBIBYTE = 1 << 20


def video(width, height):
    return f"video/x-raw,format=RGBA,width={width},height={height},framerate=30/1"


def status_of(pid, field):
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(rf"{field}:\s*(\d+)", status.read())[1]) * 1024


@only_on("host")
class Limits(AppTest):
    def limited(self, limit, pipeline):
        script = f'ulimit {limit} && exec gst-launch-1.0 "$@"'
        return self.spawn("bash", "-c", script, "bash", *shlex.split(pipeline))

    def test_400_consumers_that_connect_at_once_all_get_in(self):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
        producer = self.python("""
            with cudaipc.Producer(address, backend=backend, max_clients=1000) as producer:
                os.kill(os.getpid(), signal.SIGSTOP)
                assert producer.wait_for_consumers(400, 60)
                producer.publish_bytes(b"hello", "text/plain")
        """)
        os.waitpid(producer.pid, os.WUNTRACED)
        consumers = [self.consumer() for _ in range(400)]
        producer.send_signal(signal.SIGCONT)
        self.assertEqual({consumer.receive(60).tobytes() for consumer in consumers}, {b"hello"})
        self.output_of(producer)

    def test_connections_that_say_nothing_keep_no_consumer_out(self):
        producer = self.producer()
        silent = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(200)]
        for connection in silent:
            self.addCleanup(connection.close)
            connection.connect(self.address)
        consumer = self.consumer()
        self.assertTrue(producer.wait_for_consumers(1, 4))
        publish_grey(producer, 1)
        self.assertEqual(consumer.receive(10).sequence, 1)
        # With no refusal, so that a consumer which was only slow tries again.
        self.assertEqual(silent[0].recv(100), b"")

    @needs_elements("concat", "rawvideoparse")
    def test_gst_launch_with_40_descriptors_refuses_the_rest_and_survives_a_size_change(self):
        os.mkfifo(gate := self.directory / "gate")
        producer = self.limited(
            "-n 40",
            f"concat name=c ! {self.sink('sync=false async=false')}"
            f" filesrc location={gate} blocksize=64 ! rawvideoparse format=rgba width=4 height=4"
            f" ! c. videotestsrc num-buffers=20 ! {video(320, 240)} ! c.",
        )
        with gate.open("wb", buffering=0) as first_stream:
            admitted, refusals = [], []
            for _ in range(40):
                consumer = self.consumer()
                try:
                    wait_until(lambda c=consumer: c.stats.peers or self.poll(c))
                    admitted.append(consumer)
                except cudaipc.RefusedError as refusal:
                    refusals.append(str(refusal))
            self.assertGreater(len(admitted), 5)
            self.assertIn("out of file descriptors", refusals[0])
            first_stream.write(bytes(64))
        for width in [4] + [320] * 20:
            self.assertEqual({consumer.receive(30).width for consumer in admitted}, {width})
        self.output_of(producer)

    @staticmethod
    def poll(consumer):
        with contextlib.suppress(TimeoutError):
            consumer.receive(0)

    def check_with_ever_fewer_descriptors(self, pipeline):
        refusals = 0
        for limit in range(40, 4, -1):
            process = self.limited(f"-n {limit}", pipeline)
            errors = self.output_of(process, None, "err")
            # With fewer still, GStreamer itself cannot start.
            if "Setting pipeline to PAUSED" not in self.text_of(process):
                break
            self.assertGreaterEqual(process.returncode, 0, f"a signal at {limit}: {errors}")
            if process.returncode > 0:
                self.assertIn("out of file descriptors", errors)
                refusals += 1
        self.assertGreater(refusals, 0)

    @needs_elements("videotestsrc", "fakesink")
    def test_a_gst_launch_consumer_with_too_few_descriptors_says_so_and_never_aborts(self):
        self.launch(f"videotestsrc is-live=true ! {video(64, 48)} ! {self.sink()}")
        wait_until(lambda: os.path.exists(self.address))
        self.check_with_ever_fewer_descriptors(f"{self.src('num-buffers=1')} ! fakesink")

    @needs_elements("videotestsrc")
    def test_a_gst_launch_producer_with_too_few_descriptors_says_so_and_never_aborts(self):
        self.check_with_ever_fewer_descriptors(f"videotestsrc num-buffers=1 ! {self.sink()}")

    @needs_elements("videotestsrc")
    def test_host_pools_fit_ulimit_v_and_ulimit_f(self):
        for limit, size in ((f"-v {2 << 20}", (1920, 1080)), (f"-f {100 << 10}", (64, 64))):
            ends = (
                f"videotestsrc num-buffers=30 ! {video(*size)} ! {self.sink('min-clients=1')}",
                f"{self.src('lossless=true')} ! fakesink",
            )
            for process in [self.limited(limit, pipeline) for pipeline in ends]:
                self.assertIn("Got EOS", self.output_of(process))

    @needs_elements("videotestsrc")
    def test_a_frame_beyond_ulimit_f_is_an_error_that_names_it(self):
        pipeline = f"videotestsrc ! {video(3840, 2160)} ! {self.sink()}"
        producer = self.limited(f"-f {20 << 10}", pipeline)
        self.assertIn("ulimit -f", self.output_of(producer, None, "err"))
        self.assertGreater(producer.returncode, 0)

    def test_a_consumer_that_locks_its_memory_pays_for_little_more_than_the_slots(self):
        producer = self.producer()
        consumer = self.python(
            """
            consumer = cudaipc.Consumer(address, lossless=True)
            if ctypes.CDLL(None).mlockall(2) != 0:  # MCL_FUTURE
                raise SystemExit(77)
            with consumer.receive(60):
                print("holding", flush=True)
                time.sleep(60)
            """,
            imports="ctypes, cudaipc, time",
        )
        self.assertTrue(producer.wait_for_consumers(1, 60))
        # An ordinary user may lock only 8 MiB.
        producer.publish(producer.borrow("RGBA", 640, 360))
        wait_until(lambda: consumer.poll() is not None or self.text_of(consumer))
        if consumer.poll() == 77:
            consumer.was_checked = True
            self.skipTest("this process may not lock its memory")
        with open(f"/proc/{consumer.pid}/maps") as maps:
            spans = re.findall(r"^(\w+)-(\w+) .*memfd:cudaipc", maps.read(), re.MULTILINE)
        mapped = sum(int(end, 16) - int(start, 16) for start, end in spans)
        self.assertTrue(0 < mapped <= 2 * producer.stats.pool_bytes, mapped)

    @needs_elements("appsink")
    def test_a_producer_with_no_memory_for_a_consumers_message_loses_that_consumer_only(self):
        producer = self.python(
            """
            with cudaipc.Producer(address, backend=backend) as producer:
                producer.wait_for_consumers(1)
                producer.publish_bytes(b"before", "text/plain")
                while not os.path.exists(address + ".go"):
                    time.sleep(0.01)
                producer.publish_bytes(b"after", "text/plain")
            """,
            # Otherwise each thread has address space in reserve.
            env={"MALLOC_ARENA_MAX": "1"},
        )
        consumer = self.consumer()
        self.assertEqual(consumer.receive(60).tobytes(), b"before")
        limit = status_of(producer.pid, "VmSize") + 8 * MEBIBYTE
        resource.prlimit(producer.pid, resource.RLIMIT_AS, (limit, limit))
        greedy = self.python(
            """
            pipeline = embedded.Pipeline(f"cudapoolsrc address={address} ! appsink name=app")
            while len(cudaipc.stat(address)["consumers"]) < 2:
                time.sleep(0.01)
            pipeline.send_upstream(15 << 20)
            print(pipeline.error())
            pipeline.set_state(embedded.NULL)
            """,
            imports="cudaipc, embedded, time",
            env=embedded.environment(),
        )
        self.assertIn("cannot serve this consumer: out of host memory", self.output_of(greedy))
        open(self.address + ".go", "w").close()
        self.assertEqual(consumer.receive(60).tobytes(), b"after")
        self.output_of(producer)

    @needs_program("unshare")
    def test_a_producer_that_runs_as_the_overflow_uid_admits_no_unmapped_user(self):
        if subprocess.run(["unshare", "-U", "true"], check=False).returncode != 0:
            self.skipTest("cannot make a user namespace")
        code = (
            "import cudaipc, time\n"
            f"with cudaipc.Producer({self.address!r}, backend={BACKEND!r}, allowed_uids=[1000]):\n"
            "    time.sleep(60)"
        )
        self.spawn("unshare", "-U", sys.executable, "-c", code)
        with self.assertRaisesRegex(cudaipc.RefusedError, "namespace does not map"):
            self.consumer().receive(60)
