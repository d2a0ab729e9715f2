# SPDX-License-Identifier: LGPL-2.1-or-later
"""One process of test_graphs.py: a stage if it has an address, and otherwise a leaf."""

import json
import sys
import threading
import time

import cudaipc

node = json.loads(sys.argv[1])


def frames_from(address):
    return cudaipc.Consumer(address, lossless=node["lossless"], connection_timeout=None)


def is_intact(frame):
    return set(frame.tobytes()) == {frame.origin.frame % 256}


def forward(results, way, address):
    for frame in frames_from(address):
        results.forward(frame, meta={node["name"]: way})


if node["address"]:
    with cudaipc.Producer(node["address"], backend=node["backend"], stall_timeout=2) as results:
        threads = [
            threading.Thread(target=forward, args=(results, *way))
            for way in enumerate(node["parents"])
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
else:
    seen, kept = [], []
    for frame in frames_from(node["parents"][0]):
        kept = [*kept[-2:], frame]
        if not seen:
            print("has begun", file=sys.stderr, flush=True)
        time.sleep(node["delay"])
        way = str(sorted(frame.meta.items()))
        seen.append((way, frame.origin.frame, frame.follows_gap, all(map(is_intact, kept))))
    print(json.dumps(seen))
