# SPDX-License-Identifier: LGPL-2.1-or-later
"""Each measure runs one contender once, and returns its figures by name."""

import bisect
import re
import subprocess
import time

from rig import DEFAULT_SIZE, DOWNLOADED, DRAIN, SIZES, stream

FPS = 240
MEBIBYTE = 1 << 20


def percentile(values, fraction):
    if not values:
        raise OSError("no frame arrived")
    return sorted(values)[min(int(len(values) * fraction), len(values) - 1)]


def spread(values):
    return {"p50 (µs)": percentile(values, 0.5), "p99 (µs)": percentile(values, 0.99)}


def latencies(sent, got):
    """In microseconds. After a drop, an arrival counts from the last send before it, which can only
    flatter the contender that dropped."""
    sends, arrivals = sent["times"], got["times"]
    if len(sends) != len(arrivals):
        sends = [sends[max(bisect.bisect(sends, arrival) - 1, 0)] for arrival in arrivals]
    return [(arrival - send) / 1000 for send, arrival in zip(sends, arrivals, strict=True)]


def rate(report):
    if report["count"] < 2:
        raise OSError("no frame arrived")
    return (report["count"] - 1) * 1e9 / (report["times"][-1] - report["times"][0])


def stat(report, name):
    return int(re.search(rf"\b{name}=\(guint64\)(\d+)", report["stats"])[1])


def gpu_mebibytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
    return int(subprocess.check_output(query))


def linked(rig, workers, contender, size=DEFAULT_SIZE, lossless=False, **settings):
    settings.setdefault("meta", int(contender.plugin != "shm"))
    address = rig.open_producer(workers[0], contender, size, len(workers) - 1, **settings)
    for worker in workers[1:]:
        rig.open_consumer(worker, contender, address, lossless, **settings)
    return workers[0], workers[1:]


def latency(rig, contender, seconds=2.5, fps=FPS, write=1, **settings):
    with rig.workers(contender, 2) as workers:
        sent, got = stream(*linked(rig, workers, contender, write=write, **settings), fps, seconds)
        time.sleep(0.25)
        idle = sum(worker.ask("report")["cpu"] for worker in workers)
    return {
        **spread(latencies(sent, got)),
        "in the push (µs)": percentile(sent["delays"], 0.5) / 1000,
        "CPU a frame (µs)": (sent["cpu"] + got["cpu"]) / 1000 / sent["count"],
        "CPU when idle (%)": idle / 0.25e7,
        "dropped": sent["count"] - got["count"],
        "without their metas": got["wrong"],
    }


def chain(rig, contender, stages, fps, lossless=False):
    """The reports of a producer, of that many forwarding stages, and of a consumer."""
    with rig.workers(contender, 2 + stages) as (producer, *between, consumer):
        address = rig.open_producer(producer, contender, write=int(fps > 0), meta=1)
        for worker in between:
            source, address = contender.source.format(address), rig.address()
            sink = f"{contender.sink.format(address)} sync=false async=false name=link"
            pipeline = f"{source} {contender.lossless * lossless} ! {sink}"
            rig.open(worker, contender, pipeline=pipeline, stage=1)
        rig.open_consumer(consumer, contender, address, lossless, meta=1)
        return stream(producer, [*between, consumer], fps, 1.5)


def chain_rate(rig, contender, stages):
    sent, *passed, got = chain(rig, contender, stages, 0, lossless=True)
    return {
        "frames a second": rate(got),
        "copied": sum(stat(report, "copied") for report in (sent, *passed, got)),
        "dropped": sent["count"] - got["count"],
    }


def by_way_of(rig, contender, stages):
    sent, *passed, got = chain(rig, contender, stages, FPS)
    return {
        **spread(latencies(sent, got)),
        "copied": sum(stat(report, "copied") for report in (sent, *passed, got)),
        "dropped": sent["count"] - got["count"],
    }


def join(rig, contender, streams, regions, every, stream_file=None):
    """How much later a join has each frame than a plain C consumer beside it. The producer wakes
    its consumers in their order, so each is the first once."""

    def later(is_first):
        with rig.workers(contender, 4) as (producer, models, *readers):
            joined, plain = readers if is_first else reversed(readers)
            if stream_file:
                address = rig.address()
                sink = f"{contender.sink.format(address)} name=link sync=false min-clients=0"
                decoder = f"filesrc location={stream_file} ! h264parse ! nvh264dec"
                pace = f"identity sleep-time={1_000_000 // FPS}"
                rig.open(producer, contender, pipeline=f"{decoder} ! {pace} ! {sink}")
            else:
                address = rig.open_producer(producer, contender)
            results = [rig.address() for _ in range(streams)]
            wanted = {
                joined: {"results": ",".join(results), "regions": streams * regions},
                plain: {},
            }
            for reader in readers:
                reader.ask("open", api=address, **wanted[reader])
                time.sleep(0.2)
            for result in results:
                models.ask("open", api=address, forward=result, regions=regions, every=every)
            if stream_file:
                for seconds in (2, 1.5):
                    time.sleep(seconds)
                    got = [reader.ask("report", times=1) for reader in (joined, plain)]
            else:
                got = stream(producer, [joined, plain], FPS, 1.5)[1:]
        ours, theirs = (dict(zip(one["delays"], one["times"], strict=True)) for one in got)
        gaps = [(ours[frame] - theirs[frame]) / 1000 for frame in ours.keys() & theirs.keys()]
        cpu = [one["cpu"] / one["count"] / 1000 for one in got]
        return percentile(gaps, 0.5), cpu[0] - cpu[1], got[0]["wrong"]

    delay, cpu, wrong = (sum(both) for both in zip(later(True), later(False), strict=True))
    return {"later, p50 (µs)": delay / 2, "more CPU a frame (µs)": cpu / 2, "wrong regions": wrong}


def beside_downloads(rig, contender, downloaders):
    """A consumer's latency, and that of so many others that get their frames in host memory."""
    with rig.workers(contender, 2 + downloaders) as (producer, *consumers):
        address = rig.open_producer(producer, contender, write=1, meta=1)
        for worker, kind in zip(consumers, (contender, *[DOWNLOADED] * downloaders), strict=True):
            rig.open_consumer(worker, kind, address, meta=1)
        sent, *got = stream(producer, consumers, FPS, 2.0)
    ours, *theirs = (percentile(latencies(sent, report), 0.5) for report in got)
    return {
        "in place, p50 (µs)": ours,
        "downloaded, slowest p50 (µs)": max(theirs, default=0),
        "dropped": sum(sent["count"] - report["count"] for report in got),
    }


def profile(rig, contender, size=DEFAULT_SIZE):
    """The latency, split at the system calls."""
    with rig.workers(contender, 2) as workers:
        for worker in workers:
            worker.ask("marks", on=1)
        link = linked(rig, workers, contender, size, write=int(contender.on_gpu))
        sent, got = stream(*link, FPS, 1.0)
        theirs, ours = (worker.ask("marks", on=0) for worker in workers)
    stages = {
        "push to the bell (µs)": theirs["sending"],
        "to the reader's wake-up (µs)": ours["woken"],
        "to the pad (µs)": got["times"],
    }
    figures, starts = {}, sent["times"][:-1]
    for name, marks in stages.items():
        ends = [marks[min(bisect.bisect(marks, start), len(marks) - 1)] for start in starts]
        spans = [(end - start) / 1000 for start, end in zip(starts, ends, strict=True)]
        figures[name], starts = percentile(spans, 0.5), ends
    return figures


def throughput(rig, contender):
    with rig.workers(contender, 2) as workers:
        sent, got = stream(*linked(rig, workers, contender, lossless=True), 0, 1.0, 0.2)
    return {"frames a second": rate(got), "dropped": sent["count"] - got["count"]}


def fan_out(rig, contender):
    with rig.workers(contender, 9) as workers:
        sent, *consumers = stream(*linked(rig, workers, contender, write=1), FPS, 1.0)
    return {"slowest p50 (µs)": max(percentile(latencies(sent, got), 0.5) for got in consumers)}


def sizes(rig, contender):
    figures = {}
    for name, size in SIZES.items():
        with rig.workers(contender, 2) as workers:
            reports = stream(*linked(rig, workers, contender, size, write=1), FPS, 1.0, 0.2)
        figures[f"{name} p50 (µs)"] = percentile(latencies(*reports), 0.5)
    return figures


def content(rig, contender):
    with rig.workers(contender, 2) as workers:
        _, got = stream(*linked(rig, workers, contender, check=1), 60, 0.5, 0.2)
    return {"checked": got["count"], "wrong": got["wrong"]}


def busy_context(rig, contender, busy):
    with rig.workers(contender, 2) as workers:
        reports = stream(*linked(rig, workers, contender, write=1, busy=busy), FPS, 1.5)
    return spread(latencies(*reports))


def kernel_to_kernel(rig, contender):
    """From the launch of the writer's kernel until the reader has seen its own complete."""
    with rig.workers(contender, 1 if contender.lane == "alone" else 2) as workers:
        sent, *got = stream(*linked(rig, workers, contender, kernels=1), FPS, 1.0, 0.3)
    return spread(latencies(sent, *got) if got else [delay / 1000 for delay in sent["delays"]])


def first_frame(rig, contender):
    """Without keep-last ours starts at the next frame, so the faster producer shows more of what
    connecting takes."""

    def milliseconds(fps):
        with rig.workers(contender, 2) as (producer, consumer):
            address = rig.open_producer(producer, contender)
            producer.tell("send", fps=fps, ms=400)
            time.sleep(0.05)
            began = rig.open_consumer(consumer, contender, address)["began"]
            producer.answer()
            return (percentile(consumer.ask("report")["times"], 0) - began) / 1e6

    return {f"at {fps:,} fps (ms)": milliseconds(fps) for fps in (FPS, 2000)}


def scale(rig, contender, consumers=1, streams=1, size=DEFAULT_SIZE):
    """What the links add to processes that already have their CUDA contexts."""
    with rig.workers(contender, 1 + consumers) as workers:
        memory = gpu_mebibytes()
        fds = sum(worker.ask("report")["fds"] for worker in workers)
        for _ in range(streams):
            linked(rig, workers, contender, size)
        sent, *got = reports = stream(workers[0], workers[1:], 60, 1.0, 0.5)
        return {
            "dropped": sum(sent["count"] - report["count"] for report in got),
            "CPU (% of a core)": sum(report["cpu"] for report in reports) / 1e7,
            "fds": sum(report["fds"] for report in reports) - fds,
            "GPU memory (MiB)": gpu_mebibytes() - memory,
            "slots of a pool (MiB)": stat(sent, "pool-bytes") / MEBIBYTE,
        }


def footprint(rig, contender):
    rig.dismiss_all()
    time.sleep(0.5)
    empty = gpu_mebibytes()
    with rig.workers(contender, 1) as (producer,):
        rig.open_producer(producer, contender)
        producer.ask("send", fps=FPS, ms=100)
        alone = gpu_mebibytes()
    with rig.workers(contender, 2) as workers:
        stream(*linked(rig, workers, contender), FPS, 0.1, 0.2)
        return {"producer (MiB)": alone - empty, "consumer (MiB)": gpu_mebibytes() - alone}


def decode(rig, contender, stream_file):
    """With no sink, the contender is the same pipeline in one process."""
    decoder = (
        f"filesrc location={stream_file} ! h264parse ! nvh264dec ! video/x-raw(memory:CUDAMemory)"
    )
    converter = f"cudaconvert name=link ! video/x-raw(memory:CUDAMemory),format=RGBA ! {DRAIN}"
    with rig.workers(contender, 2) as (producer, consumer):
        if contender.sink:
            address = rig.address()
            sink = f"{contender.sink.format(address)} name=link sync=false"
            rig.open(producer, contender, pipeline=f"{decoder} ! {sink}", paused=1)
            decoder = f"{contender.source.format(address)} {contender.lossless}"
        consumer.ask("open", pipeline=f"{decoder} ! {converter}")
        if contender.sink:
            time.sleep(0.2)
            producer.ask("play")
        # The converter compiles its kernel on the first frame.
        deadline = time.monotonic() + 10
        while consumer.ask("report")["count"] < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        time.sleep(1)
        return {"frames a second": rate(consumer.ask("report"))}
