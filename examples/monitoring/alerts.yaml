# SPDX-License-Identifier: LGPL-2.1-or-later
# Rules for Prometheus, over the metrics of `cudaipc stat --prometheus`.
groups:
  - name: cudaipc
    rules:
      # The second half is for a stream that has never had a frame.
      - alert: StreamStarved
        expr: cudaipc_last_frame_age_seconds > 5 or cudaipc_frames_total == 0
        for: 30s
        annotations:
          summary: "{{ $labels.address }} is running, and gets no frames"
      # A producer that stops cleanly takes its socket with it, and so its metrics.
      - alert: StreamDown
        expr: cudaipc_up == 0 or (max_over_time(cudaipc_frames_total[1h]) unless cudaipc_up)
        for: 30s
        annotations:
          summary: "{{ $labels.address }} is frozen or gone"
      - alert: ConsumerSlow
        expr: cudaipc_consumer_held_frames >= cudaipc_consumer_window_frames
        for: 1m
        annotations:
          summary: "{{ $labels.name }} holds all that it may of {{ $labels.address }}"
