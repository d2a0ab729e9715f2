#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""Finds objects in each camera of a directory, and passes its frames on with the boxes.

detect.py CAMERAS RESULTS    # See README.md for the two pipelines around it.
"""

import contextlib
import sys
from pathlib import Path

import cudaipc
import torch
from transformers import AutoModelForObjectDetection

SIZE = (480, 640)  # Height and width.
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

if len(sys.argv) != 3:
    sys.exit(__doc__)
model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")


@torch.inference_mode()
def detect(frames: list[cudaipc.Frame]) -> list[list[cudaipc.Region]]:
    batch = cudaipc.vision.batch(frames, SIZE, "float32", mean=MEAN, std=STD)
    images = torch.from_dlpack(batch)
    found = model.to(images.device)(images)
    scores, labels = found.logits.softmax(-1)[..., :-1].max(-1)  # The last class is "nothing".
    centres, sides = found.pred_boxes.cpu().split(2, -1)
    boxes = torch.cat([centres - sides / 2, centres + sides / 2], -1) * torch.tensor(SIZE[::-1] * 2)
    regions = []
    for i, sure in enumerate(scores.cpu() > 0.7):
        names = [model.config.id2label[label] for label in labels[i][sure].tolist()]
        regions.append(batch.to_regions(i, boxes[i][sure], names, scores[i][sure]))
    return regions


with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
    results: dict[str, cudaipc.Producer] = {}
    for newest in stack.enter_context(cudaipc.Cameras(sys.argv[1])):
        for (camera, frame), regions in zip(
            newest.items(), detect([*newest.values()]), strict=True
        ):
            if camera not in results:
                address = Path(sys.argv[2], Path(camera).name)
                # A file's results must not wait for a reader, since the cameras share this loop.
                results[camera] = stack.enter_context(cudaipc.Producer(address, min_clients=0))
            results[camera].forward(frame, regions=regions, meta={"objects": len(regions)})
