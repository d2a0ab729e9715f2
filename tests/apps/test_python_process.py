# SPDX-License-Identifier: LGPL-2.1-or-later
"""The Python package in a process that forks, is interrupted, or exits."""

import os
import signal

from support import AppTest, publish_grey, wait_until

FORK_A_SLEEPER = """
if (child := os.fork()) == 0:
    time.sleep(120)
    os._exit(0)
print(child, flush=True)
signal.pause()
"""


class Forks(AppTest):
    def kill_after_it_has_forked(self, parent):
        child = int(wait_until(lambda: self.text_of(parent)))
        self.addCleanup(os.kill, child, signal.SIGKILL)
        parent.kill()
        parent.wait()

    def test_a_forked_child_cannot_release_its_parents_frames(self):
        child = self.python(
            """
            producer = cudaipc.Producer(address, backend=backend)
            consumer = cudaipc.Consumer(address)
            producer.wait_for_consumers()
            producer.publish_bytes(b"x", "a/b")
            frame = consumer.receive()
            if os.fork() == 0:
                frame.release()
                try:
                    consumer.receive(0)
                except ValueError as error:
                    print(error, flush=True)
                consumer.close()
                os._exit(0)
            os.wait()
            print("held", producer.stats.held, "peers", producer.stats.peers)
            """
        )
        self.assertRegex(self.output_of(child), r"does not survive fork.*\nheld 1 peers 1")

    def test_a_child_hides_neither_its_producers_death_nor_keeps_its_address(self):
        consumer = self.consumer()
        produce = "p = cudaipc.Producer(address, backend=backend); p.wait_for_consumers()"
        parent = self.python(produce + FORK_A_SLEEPER)
        wait_until(lambda: consumer.stats.peers == 1)
        self.kill_after_it_has_forked(parent)
        wait_until(lambda: consumer.stats.peers == 0)
        self.assertTrue(self.producer().wait_for_consumers(1, 10))

    def test_a_child_does_not_keep_its_dead_consumers_frames(self):
        producer = self.producer()
        parent = self.python("c = cudaipc.Consumer(address); f = c.receive()" + FORK_A_SLEEPER)
        self.assertTrue(producer.wait_for_consumers(1, 60))
        publish_grey(producer, 1)
        self.kill_after_it_has_forked(parent)
        wait_until(lambda: (producer.stats.peers, producer.stats.held) == (0, 0))

    def test_a_daemon_that_forks_twice_keeps_its_own_files(self):
        parent = self.python(
            """
            producer = cudaipc.Producer(address, backend=backend)
            if os.fork() == 0:
                os.closerange(3, 256)
                outputs = [os.dup(1) for _ in range(100)]
                if os.fork() == 0:
                    for output in outputs:
                        os.write(output, b"x")
                    os._exit(0)
                os.wait()
                os._exit(0)
            os.wait()
            """
        )
        self.assertEqual(self.output_of(parent), "x" * 100)

    def test_a_child_can_close_a_consumer_on_which_its_parents_thread_waits(self):
        parent = self.python(
            """
            import threading
            consumer = cudaipc.Consumer(address, connection_timeout=None)
            threading.Thread(target=consumer.receive, daemon=True).start()
            for _ in range(10):
                time.sleep(0.01)
                if os.fork() == 0:
                    signal.alarm(10)
                    consumer.close()
                    os._exit(0)
                print(os.wait()[1], end="")
            """
        )
        self.assertEqual(self.output_of(parent), "0" * 10)


class Interruptions(AppTest):
    def test_every_wait_yields_to_ctrl_c(self):
        for wait in (
            "consumer.receive()",
            "producer.wait_for_consumers(2)",
            "[producer.publish_bytes(b'x', 'a/b') for _ in range(2)]",
        ):
            with self.subTest(wait):
                child = self.python(
                    f"""
                    import threading
                    producer = cudaipc.Producer(address, backend=backend, stall_timeout=None)
                    consumer = cudaipc.Consumer(address, lossless=True, window=1)
                    producer.wait_for_consumers()
                    try:
                        # The timer's thread needs the GIL.
                        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                        {wait}
                    except KeyboardInterrupt:
                        print("interrupted")
                    """
                )
                self.assertIn("interrupted", self.output_of(child))

    def test_a_frame_that_arrives_with_ctrl_c_goes_to_the_next_receive(self):
        child = self.python(
            """
            import threading
            producer = cudaipc.Producer(address, backend=backend)
            consumer = cudaipc.Consumer(address, lossless=True)
            producer.wait_for_consumers()

            def interrupt_and_publish():
                os.kill(os.getpid(), signal.SIGINT)
                producer.publish_bytes(b"x", "a/b")

            for _ in range(10):
                timer = threading.Timer(0.02, interrupt_and_publish)
                try:
                    timer.start()
                    consumer.receive()
                except KeyboardInterrupt:
                    print(consumer.receive(10).sequence)
                timer.join()
            """
        )
        self.assertEqual(self.output_of(child).split(), [str(n) for n in range(1, 11)])

    def test_ctrl_c_while_closing_waits_for_another_thread_leaves_nothing_open(self):
        child = self.python(
            """
            producer = cudaipc.Producer(address, backend=backend, stall_timeout=None)
            consumer = cudaipc.Consumer(address, lossless=True, window=1)
            producer.wait_for_consumers()

            def publish():
                with contextlib.suppress(ValueError):
                    while True:
                        producer.publish_bytes(b"x", "a/b")

            threading.Thread(target=publish).start()
            time.sleep(0.31)
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.003)
                producer.close("failed")
                signal.pause()
            producer.close("failed")
            while os.path.exists(address):
                time.sleep(0.01)
            """,
            imports="contextlib, cudaipc, os, signal, threading, time",
        )
        self.output_of(child)


class Exits(AppTest):
    def test_a_daemon_thread_may_be_in_python_code_that_a_publish_has_called(self):
        child = self.python(
            """
            class Slow:
                def __float__(self):
                    called.set()
                    while True:
                        time.sleep(0.001)

                def __del__(self, sleep=time.sleep):
                    sleep(0.05)

            called = threading.Event()
            producer = cudaipc.Producer(address, backend=backend)
            frame, regions = producer.borrow("RGB", 2, 2), [cudaipc.Region(Slow(), 0, 1, 1)]
            publish = functools.partial(producer.publish, frame, regions=regions)
            threading.Thread(target=publish, daemon=True).start()
            called.wait()
            os.prolongs_the_shutdown = Slow()
            """,
            imports="cudaipc, functools, os, threading, time",
        )
        self.output_of(child)

    def test_a_tensor_may_be_deleted_after_the_interpreter_has_gone(self):
        producer = self.producer()
        child = self.python(
            """
            import ctypes
            from test_python import take_tensor
            consumer = cudaipc.Consumer(address)
            tensor, deleter = take_tensor(consumer.receive().__dlpack__(max_version=(1, 0)))
            getattr(ctypes.CDLL(None), "__cxa_atexit")(deleter, tensor, None)
            kept = consumer.receive()
            print("exiting")
            """
        )
        self.assertTrue(producer.wait_for_consumers(1, 60))
        publish_grey(producer, 1)
        publish_grey(producer, 2)
        self.assertIn("exiting", self.output_of(child))

    def test_a_producer_that_is_closed_by_a_finalizer_ends_its_stream(self):
        consumer = self.consumer()
        child = self.python(
            """
            def frames():
                with cudaipc.Producer(address, backend=backend) as producer:
                    producer.wait_for_consumers()
                    producer.publish_bytes(b"last", "a/b")
                    try:
                        yield
                    except GeneratorExit:
                        pass

            unfinished = frames()
            next(unfinished)
            """
        )
        self.output_of(child)
        self.assertEqual([frame.tobytes() for frame in consumer], [b"last"])

    def test_closing_at_exit_does_not_wait_for_a_daemon_thread(self):
        child = self.python(
            """
            import threading

            class Camera:
                def __init__(self):
                    self.consumer = cudaipc.Consumer(address, connection_timeout=None)
                    threading.Thread(target=self.consumer.receive, daemon=True).start()

                def __del__(self, write=os.write):
                    self.consumer.close()
                    write(1, b"closed")

            camera = Camera()
            time.sleep(0.05)
            """
        )
        self.assertEqual(self.output_of(child), "closed")
