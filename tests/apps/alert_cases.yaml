# SPDX-License-Identifier: LGPL-2.1-or-later
# For `promtool test rules`, which test_metrics.py runs.
rule_files: [../../examples/monitoring/alerts.yaml]
evaluation_interval: 10s
tests:
  - interval: 10s
    input_series:
      - { series: 'cudaipc_up{address="healthy"}', values: 1x20 }
      - { series: 'cudaipc_frames_total{address="healthy"}', values: 1+300x20 }
      - { series: 'cudaipc_last_frame_age_seconds{address="healthy"}', values: 0.02x20 }
      - { series: 'cudaipc_up{address="starved"}', values: 1x20 }
      - { series: 'cudaipc_frames_total{address="starved"}', values: 9x20 }
      - { series: 'cudaipc_last_frame_age_seconds{address="starved"}', values: 0+10x20 }
      - { series: 'cudaipc_up{address="never fed"}', values: 1x20 }
      - { series: 'cudaipc_frames_total{address="never fed"}', values: 0x20 }
      - { series: 'cudaipc_up{address="frozen"}', values: 0x20 }
      - { series: 'cudaipc_up{address="stopped"}', values: 1 stale }
      - { series: 'cudaipc_frames_total{address="stopped"}', values: 5 stale }
      - { series: 'cudaipc_consumer_held_frames{address="healthy", name="slow"}', values: 8x20 }
      - { series: 'cudaipc_consumer_window_frames{address="healthy", name="slow"}', values: 8x20 }
      - { series: 'cudaipc_consumer_held_frames{address="healthy", name="quick"}', values: 1x20 }
      - { series: 'cudaipc_consumer_window_frames{address="healthy", name="quick"}', values: 8x20 }
    promql_expr_test:
      - expr: count by (alertname, address, name) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="StreamStarved", address="starved"}', value: 1 }
          - { labels: '{alertname="StreamStarved", address="never fed"}', value: 1 }
          - { labels: '{alertname="StreamDown", address="frozen"}', value: 1 }
          - { labels: '{alertname="StreamDown", address="stopped"}', value: 1 }
          - { labels: '{alertname="ConsumerSlow", address="healthy", name="slow"}', value: 1 }
