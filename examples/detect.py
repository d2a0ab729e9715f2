#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""detect.py CAMERAS RESULTS [MODEL] finds objects in each camera, and saves a clip as they come."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import cudaipc
import torch
from transformers import AutoModelForObjectDetection

SIZE, MEAN, STD = (480, 640), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

if len(sys.argv) < 3:
    sys.exit(__doc__)
cameras, results = Path(sys.argv[1]), Path(sys.argv[2])
model = AutoModelForObjectDetection.from_pretrained([*sys.argv, "facebook/detr-resnet-50"][3])
stages: dict[str, cudaipc.Producer] = {}
last_seen: dict[str, float] = {}
print("The model is ready.", flush=True)

with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt), torch.no_grad():
    for newest in stack.enter_context(cudaipc.Cameras(cameras, max_rate=5)):
        batch = cudaipc.vision.batch(newest, SIZE, "float32", mean=MEAN, std=STD)
        images = torch.from_dlpack(batch)
        found = model.to(images.device)(images)
        scores, labels = found.logits.cpu().softmax(-1)[..., :-1].max(-1)  # The last is "nothing".
        mid, sides = (found.pred_boxes.cpu() * torch.tensor(SIZE[::-1] * 2)).split(2, -1)
        boxes = torch.cat([mid - sides / 2, mid + sides / 2], -1)
        for i, (address, frame) in enumerate(newest.items()):
            name, sure = Path(address).name, scores[i] > 0.7
            names = [model.config.id2label[label] for label in labels[i][sure].tolist()]
            if name not in stages:  # The cameras share this loop, so none may wait for a reader.
                stages[name] = stack.enter_context(cudaipc.Producer(results / name, min_clients=0))
            regions = batch.to_regions(i, boxes[i][sure], names, scores[i][sure])
            stages[name].forward(frame, regions=regions)
            if regions and time.time() > last_seen.get(name, 0) + 30:
                clip = f"./{name}-{time.strftime('%F-%H%M%S')}.mp4"
                subprocess.Popen(["cudaipc", "clip", cameras / "encoded" / name, clip])
            last_seen |= {name: time.time()} if regions else {}
