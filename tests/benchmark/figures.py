# SPDX-License-Identifier: LGPL-2.1-or-later
"""Rounds of measurements, as tables and a plot."""

import statistics
import sys


def run_section(rig, runs, rounds):
    """Alternates the contenders, and returns the median of each figure."""
    samples = {contender.name: [] for _, contender in runs}
    for _ in range(rounds):
        for measure, contender in runs:
            for _attempt in range(2):
                try:
                    samples[contender.name].append(measure(rig, contender))
                    break
                except OSError as error:
                    print(f"{contender.name}: {error}", file=sys.stderr)
    return {
        name: {key: statistics.median(row[key] for row in rows) for key in rows[0]}
        | {"rounds": len(rows)}
        for name, rows in samples.items()
        if rows
    }


def print_table(title, rows):
    columns = list(next(iter(rows.values()), {}))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, figures in rows.items():
        cells = (f"{v:,.0f}" if v >= 100 or v == int(v) else f"{v:.1f}" for v in figures.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def plot(results, path):
    import matplotlib.pyplot as plt

    panels = [
        ("latency", "p50 (µs)", "Latency at 240 fps, p50 (µs)"),
        ("throughput", "frames a second", "Frames delivered a second"),
    ]
    figure, all_axes = plt.subplots(1, 2, figsize=(11, 3.2), layout="constrained")
    for axes, (section, key, title) in zip(all_axes, panels, strict=True):
        rows = results.get(section) or results[f"host-{section}"]
        ours = ("cudaipc", "C API")
        colours = ["#1a7f37" if name.startswith(ours) else "#9aa0a6" for name in rows]
        bars = axes.barh(list(rows), [figures[key] for figures in rows.values()], color=colours)
        axes.bar_label(bars, [f"{figures[key]:,.0f}" for figures in rows.values()], padding=3)
        axes.invert_yaxis()
        axes.margins(x=0.18)
        axes.set_title(title, loc="left")
        axes.xaxis.set_visible(False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(f"NV12 1080p between two processes: {results['card']}", x=0.01, ha="left")
    figure.savefig(path, dpi=100)
