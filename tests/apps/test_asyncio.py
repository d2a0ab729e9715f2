# SPDX-License-Identifier: LGPL-2.1-or-later
"""A consumer in an event loop."""

import asyncio
import functools
import os
import threading
import time

from support import AppTest, cudaipc, publish_grey


def in_loop(test):
    @functools.wraps(test)
    def run(self):
        asyncio.run(asyncio.wait_for(test(self), 60))

    return run


async def waiting(consumer, timeout=None):
    """A task that has got as far as its wait."""
    task = asyncio.create_task(consumer.receive_async(timeout))
    for _ in range(3):
        await asyncio.sleep(0)
    assert not task.done()
    return task


class Asyncio(AppTest):
    @in_loop
    async def test_iteration_gets_every_frame_and_then_stops(self):
        producer, consumer = self.link()

        def produce():
            with producer:
                for value in range(200):
                    publish_grey(producer, value)

        producing = asyncio.create_task(asyncio.to_thread(produce))
        async with consumer:
            self.assertEqual([frame.tobytes()[0] async for frame in consumer], list(range(200)))
            with self.assertRaises(cudaipc.EndOfStream):
                await consumer.receive_async()
        self.assertTrue(consumer.closed)
        await producing

    @in_loop
    async def test_a_wait_times_out_with_no_cpu_and_leaves_no_descriptor(self):
        producer, consumer = self.link()
        # The link makes its own descriptors when it first needs them.
        task = await waiting(consumer)
        publish_grey(producer, 1)
        await task
        self.assertIsNone(await consumer.receive_async(0))
        descriptors, start, cpu = os.listdir("/proc/self/fd"), time.monotonic(), time.thread_time()
        self.assertIsNone(await consumer.receive_async(0.3))
        self.assertGreaterEqual(time.monotonic() - start, 0.3)
        self.assertLess(time.thread_time() - cpu, 0.05)
        self.assertEqual(os.listdir("/proc/self/fd"), descriptors)
        with self.assertRaisesRegex(ValueError, "timeout is -1"):
            await consumer.receive_async(-1)

    @in_loop
    async def test_tasks_share_a_consumer_and_a_cancelled_one_loses_no_frame(self):
        producer, consumer = self.link()
        cancelled, *others = [await waiting(consumer) for _ in range(3)]
        publish_grey(producer, 1)
        cancelled.cancel()
        publish_grey(producer, 2)
        self.assertCountEqual([frame.sequence for frame in await asyncio.gather(*others)], [1, 2])

    @in_loop
    async def test_other_tasks_run_while_frames_are_always_waiting(self):
        producer, consumer = self.link()
        publish_grey(producer, 1)
        other = asyncio.create_task(asyncio.Event().wait())
        other.cancel()
        await anext(consumer)
        self.assertTrue(other.done())

    @in_loop
    async def test_closing_on_any_thread_ends_a_wait(self):
        self.producer()
        for close in (cudaipc.Consumer.close, lambda c: threading.Timer(0.1, c.close).start()):
            task = await waiting(consumer := self.consumer())
            close(consumer)
            with self.assertRaisesRegex(ValueError, "consumer is closed"):
                await task

    @in_loop
    async def test_another_task_has_a_second_to_make_room_in_a_full_window(self):
        producer, consumer = self.link(window=1)
        publish_grey(producer, 1)
        held = await consumer.receive_async()
        with self.assertRaises(cudaipc.WindowFullError):
            await consumer.receive_async(0.1)
        task = await waiting(consumer)
        held.release()
        await asyncio.to_thread(publish_grey, producer, 2)
        self.assertEqual((await task).sequence, 2)

    @in_loop
    async def test_an_absent_producer_ends_the_wait_with_its_error(self):
        with self.assertRaises(cudaipc.NoProducerError):
            await self.consumer(connection_timeout=0.1).receive_async()
