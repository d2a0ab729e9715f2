# SPDX-License-Identifier: LGPL-2.1-or-later
"""Random graphs of processes keep the rules of docs/lifetime.md.

CUDAIPC_GRAPH_SEEDS=100-120 tries other graphs than the usual ones.
"""

import contextlib
import json
import os
import random
import signal
import sys
import time
from dataclasses import dataclass, field

from support import BACKEND, HERE, AppTest, cudaipc, publish_grey, wait_until

FIRST_SEED, LAST_SEED = map(int, os.environ.get("CUDAIPC_GRAPH_SEEDS", "1-6").split("-"))
DEEPEST = 5


@dataclass(eq=False)
class Node:
    name: str
    kind: str  # camera, python, element or leaf.
    parents: list["Node"] = field(default_factory=list)
    lossless: bool = True
    fault: str = ""  # slow, frozen or killed.

    @property
    def depth(self):
        return 1 + max((parent.depth for parent in self.parents), default=-1)

    @property
    def ways(self):
        return sum(parent.ways for parent in self.parents) or 1

    @property
    def is_owed_everything(self):
        is_sound = self.lossless and self.fault in ("", "slow")
        return is_sound and all(parent.is_owed_everything for parent in self.parents)


def random_graph(seed):
    """The camera first, and each node after its parents."""
    dice = random.Random(seed)
    stages = [Node("camera", "camera")]
    for n in range(dice.randint(5, 7)):
        shallow = [stage for stage in stages if stage.depth < DEEPEST]
        parents = [shallow[-1] if dice.random() < 0.8 else dice.choice(shallow)]
        kind = dice.choice(["python", "element"])
        if kind == "python" and dice.random() < 0.4 and parents[0].ways == 1:
            parents.append(dice.choice([stage for stage in shallow if stage.ways == 1]))
        stages.append(Node(f"stage{n}", kind, parents, dice.random() < 0.6 or seed % 3 == 1))
    if seed % 3 != 1:
        dice.choice(stages[2:]).fault = "killed"
    leaves = []
    for n, fault in enumerate(["", "", "slow", "slow", "frozen", "frozen", ""]):
        parent = stages[-1] if n == 0 else dice.choice(stages[1:])
        leaves.append(Node(f"leaf{n}", "leaf", [parent], n % 2 == 0, fault))
    return stages + leaves


class Graphs(AppTest):
    def start_node(self, node):
        parents = [self.address + parent.name for parent in node.parents]
        if node.kind == "element":
            return self.launch(
                f"cudapoolsrc address={parents[0]} lossless={node.lossless} connection-timeout=0 "
                f"timestamp-mode=original ! cudapoolsink address={self.address}{node.name} "
                f"backend={BACKEND} sync=false async=false stall-timeout=2 --no-fault"
            )
        settings = {
            "name": node.name,
            "address": node.kind == "python" and self.address + node.name,
            "parents": parents,
            "lossless": node.lossless,
            "backend": BACKEND,
            "delay": (0.004 if node.lossless else 0.05) if node.fault == "slow" else 0,
        }
        return self.spawn(sys.executable, HERE / "graph_node.py", json.dumps(settings))

    def await_links(self, nodes):
        def is_linked(stage):
            wanted = sum(node.parents.count(stage) for node in nodes)
            with contextlib.suppress(cudaipc.Error):
                consumers = cudaipc.stat(self.address + stage.name)["consumers"]
                return len(consumers) == wanted

        for stage in nodes:
            if stage.kind != "leaf":
                wait_until(lambda stage=stage: is_linked(stage))

    def check_leaf(self, leaf, seen, last):
        self.assertTrue(all(is_intact for *_, is_intact in seen), "a held frame has changed")
        previous, is_flagged = {}, {}
        for way, number, follows_gap, _ in seen:
            if follows_gap:
                is_flagged = dict.fromkeys(is_flagged, True)
            if way in previous:
                self.assertGreater(number, previous[way])
                self.assertTrue(
                    number == previous[way] + 1 or is_flagged[way], f"silent loss before {number}"
                )
            previous[way], is_flagged[way] = number, False
        if leaf.fault != "frozen":
            self.assertEqual(max(previous.values()), last, "it has not ended on the newest")
        if leaf.is_owed_everything:
            self.assertEqual((len(seen), len(previous)), (last * leaf.ways, leaf.ways))
            self.assertFalse(any(follows_gap for _, _, follows_gap, _ in seen))

    def check_graph(self, seed):
        nodes = random_graph(seed)
        camera = self.producer("camera", stall_timeout=2)
        processes = {node: self.start_node(node) for node in nodes[1:]}
        self.await_links(nodes)

        def publish(count):
            for _ in range(count):
                publish_grey(camera, (camera.stats.frames + 1) % 256)
                time.sleep(0.002)

        def having(fault):
            return [node for node in nodes if node.fault == fault]

        # On a busy machine, making a CUDA context can take longer than the stall timeout.
        publish(1)
        for leaf in (node for node in nodes if node.kind == "leaf"):
            wait_until(lambda leaf=leaf: "has begun" in self.text_of(processes[leaf], "err"))
        publish(30)
        for node in having("frozen"):
            processes[node].send_signal(signal.SIGSTOP)
        publish(60)
        for node in having("killed"):
            processes[node].kill()
            processes[node].wait()
            processes[node] = self.start_node(node)
        publish(60)
        for node in having("frozen"):
            processes[node].send_signal(signal.SIGCONT)
        self.await_links(nodes)
        publish(30)

        # Each stage's window is 8 too, and a lossy consumer may have one more frame kept for it.
        links = sum(len(node.parents) for node in nodes)
        self.assertLessEqual(camera.stats.held, 9 * links)
        for stage in nodes[1:]:
            if stage.kind != "leaf":
                self.assertEqual(cudaipc.stat(self.address + stage.name)["copied"], 0, stage.name)
        last = camera.stats.frames
        camera.close()
        for node, process in processes.items():
            output = self.output_of(process)
            if node.kind == "leaf":
                with self.subTest(leaf=node):
                    self.check_leaf(node, json.loads(output), last)

    def test_the_usual_graphs_have_every_shape(self):
        nodes = [node for seed in range(1, 7) for node in random_graph(seed)]
        self.assertEqual(max(node.depth for node in nodes if node.kind != "leaf"), DEEPEST)
        self.assertTrue(any(len(set(node.parents)) == 2 for node in nodes))
        self.assertEqual(
            {node.kind for node in nodes if node.fault == "killed"}, {"python", "element"}
        )
        self.assertTrue(
            any(n.kind == "leaf" and n.depth > 3 and n.is_owed_everything for n in nodes)
        )


for seed in range(FIRST_SEED, LAST_SEED + 1):
    setattr(Graphs, f"test_graph_{seed}", lambda self, seed=seed: self.check_graph(seed))
