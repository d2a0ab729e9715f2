# SPDX-License-Identifier: LGPL-2.1-or-later
"""cudaipc stat --prometheus, and examples/monitoring under a real Prometheus."""

import http.client
import json
import os
import re
import socket
import subprocess
from urllib.parse import urlencode

from pages import snippet
from support import COMMAND, ROOT, AppTest, needs_program, publish_grey, wait_until

MEAN_HOLD = snippet("docs/monitoring.md", "rate(")
EXAMPLE = ROOT / "examples/monitoring"
HOSTILE = 'a"} 1\\\n\udcff'
ESCAPED = r'"a\"} 1\\\\x0a\\xff"'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Metrics(AppTest):
    def metrics(self, *arguments, status=0):
        return self.output_of(self.spawn(COMMAND, "stat", "--prometheus", *arguments), status)

    def samples(self, *arguments):
        lines = [line for line in self.metrics(*arguments).splitlines() if line[0] != "#"]
        samples = dict(line.rsplit(" ", 1) for line in lines)
        self.assertEqual(len(samples), len(lines), "a series is there twice")
        return {series: float(value) for series, value in samples.items()}

    def graph(self):
        """Two consumers of one name, of which one holds a frame, and a stage."""
        camera, first = self.link(name=HOSTILE)
        second = self.consumer(name=HOSTILE)
        self.assertTrue(camera.wait_for_consumers(2, 60))
        publish_grey(camera, 1)
        self.producer("-stage").forward(first.receive(60))
        self.addCleanup(second.receive(60).release)
        wait_until(lambda: self.status()["consumers"][0]["holds"]["count"] == 1)

    def test_series_are_unique_whatever_the_names_and_addresses(self):
        self.graph()
        self.producer("\n2"), self.producer("\\x0a2")
        samples = self.samples(self.directory, self.address)
        self.assertEqual(sum(series.startswith("cudaipc_up{") for series in samples), 4)
        self.assertEqual(samples[f'cudaipc_frames_total{{address="{self.address}"}}'], 1)
        done, holding = (
            f'{{address="{self.address}",id="{consumer["id"]}",name={ESCAPED}}}'
            for consumer in self.status()["consumers"]
        )
        self.assertEqual(samples[f"cudaipc_consumer_hold_seconds_count{done}"], 1)
        self.assertGreater(samples[f"cudaipc_consumer_hold_seconds_sum{done}"], 0)
        self.assertEqual(samples[f"cudaipc_consumer_hold_seconds_count{holding}"], 0)
        self.assertGreater(samples[f"cudaipc_consumer_oldest_hold_seconds{holding}"], 0)

    def test_the_manual_lists_every_metric(self):
        self.graph()
        printed = re.findall(r"# TYPE cudaipc_(\w+)", self.metrics(self.directory))
        table = (ROOT / "docs/monitoring.md").read_text()
        rows = "".join(re.findall(r"(?m)^\| `.*?\|", table))
        self.assertCountEqual(re.findall(r"`(\w+)`", rows), printed)

    def test_an_absent_producer_is_a_metric_and_no_failure(self):
        self.assertEqual(self.samples(self.address), {f'cudaipc_up{{address="{self.address}"}}': 0})
        self.metrics("--max-age=1", self.address, status=1)
        self.metrics("--json", self.address, status=2)

    @needs_program("promtool")
    def test_promtool_accepts_them(self):
        self.graph()
        text = self.metrics(self.directory, f"{self.directory}/{HOSTILE}")
        check = subprocess.run(
            ["promtool", "check", "metrics"],
            input=text,
            text=True,
            capture_output=True,
            check=False,
        )
        self.assertEqual((check.returncode, check.stdout + check.stderr), (0, ""))

    @needs_program("promtool")
    def test_each_alert_fires_for_its_own_trouble_alone(self):
        self.output_of(
            self.spawn("promtool", "test", "rules", ROOT / "tests/apps/alert_cases.yaml")
        )

    @needs_program("systemd-analyze")
    def test_systemd_accepts_the_timer(self):
        for unit in EXAMPLE.glob("cudaipc-metrics.*"):
            (self.directory / unit.name).write_text(
                unit.read_text().replace("/usr/local/bin", str(EXAMPLE))
            )
        units = sorted(self.directory.glob("cudaipc-metrics.*"))
        self.assertEqual(len(units), 2)
        self.assertNotIn(
            "cudaipc", self.output_of(self.spawn("systemd-analyze", "verify", *units), stream="err")
        )

    def start_prometheus(self, text_files):
        """Returns a function that runs a query. The alerts fire without their usual delay."""
        exporter, port = f"127.0.0.1:{free_port()}", free_port()
        rules, settings = self.directory / "alerts.yaml", self.directory / "prometheus.yaml"
        rules.write_text(re.sub(r"for: \w+", "for: 0s", (EXAMPLE / "alerts.yaml").read_text()))
        job = {"job_name": "node", "static_configs": [{"targets": [exporter]}]}
        periods = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings.write_text(
            json.dumps({"global": periods, "rule_files": [str(rules)], "scrape_configs": [job]})
        )
        self.spawn(
            "prometheus-node-exporter",
            f"--web.listen-address={exporter}",
            "--collector.disable-defaults",
            "--collector.textfile",
            f"--collector.textfile.directory={text_files}",
        )
        self.spawn(
            "prometheus",
            f"--config.file={settings}",
            f"--web.listen-address=127.0.0.1:{port}",
            f"--storage.tsdb.path={self.directory / 'data'}",
        )

        def query(expression):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            try:
                connection.request("GET", "/api/v1/query?" + urlencode({"query": expression}))
                response = connection.getresponse()
                return json.load(response)["data"]["result"] if response.status == 200 else []
            except ConnectionError:
                return []
            finally:
                connection.close()

        return query

    @needs_program("prometheus")
    @needs_program("prometheus-node-exporter")
    def test_prometheus_scrapes_them_from_the_node_exporter_and_alerts_on_a_starved_stream(self):
        self.graph()
        healthy = self.producer("-healthy")
        (text_files := self.directory / "text").mkdir()
        query = self.start_prometheus(text_files)
        env = {**os.environ, "PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}

        def starved():
            publish_grey(healthy, 1)
            subprocess.run(
                [EXAMPLE / "write-metrics.sh", self.directory, text_files], env=env, check=True
            )
            alerts = query('ALERTS{alertname="StreamStarved", alertstate="firing"}')
            return {alert["metric"]["address"] for alert in alerts}

        wait_until(lambda: starved() == {self.address, f"{self.address}-stage"})
        names = [found["metric"]["name"] for found in query("cudaipc_consumer_hold_seconds_count")]
        self.assertEqual(names, [json.loads(ESCAPED)] * 2)
        self.assertEqual(len(query("node_textfile_scrape_error == 0")), 1)
        self.assertEqual(len(wait_until(lambda: query(MEAN_HOLD.text))), 2)
