"""A real Prometheus on loopback. It needs `prometheus` and `promtool` on the PATH, as Debian's package puts them."""

import json
import os
import shutil
import subprocess

import pytest
import requests

from tests.support.control_plane import free_port, until


def require_prometheus():
    """Skips the test if Prometheus is not installed. In CI it fails instead."""
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Prometheus: apt-get install prometheus")


class Prometheus:
    """A context manager that keeps its data and its log in `directory`.

    `config` is the content of prometheus.yml, such as `scrape_configs` and `rule_files`. `web` is that of the web
    configuration, such as `basic_auth_users`. `history` is stored before it starts: a list of (metric name, labels,
    samples), where the samples are (seconds since 1970, value) in the order of time.
    """

    def __init__(self, directory, config=None, history=(), web=None):
        self._directory, self._config, self._history, self._web = directory, config or {}, history, web or {}
        self.session = requests.Session()
        self.session.trust_env = False

    def __enter__(self):
        require_prometheus()
        data = self._directory / "data"
        data.mkdir(parents=True, exist_ok=True)
        if self._history:
            self._store_history(data)
        (self._directory / "prometheus.yml").write_text(json.dumps(self._config))
        (self._directory / "web.yml").write_text(json.dumps(self._web))
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self._log = self._directory / "prometheus.log"
        command = [
            "prometheus",
            f"--config.file={self._directory / 'prometheus.yml'}",
            f"--web.config.file={self._directory / 'web.yml'}",
            f"--web.listen-address={address}",
            f"--storage.tsdb.path={data}",
            "--storage.tsdb.retention.time=100y",
        ]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            until(self._is_ready, "Prometheus")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.session.close()
        self._process.terminate()
        self._process.wait()

    def get(self, path, **parameters):
        """The `data` of a reply from under /api/v1/, such as `rules` or `targets`."""
        reply = self.session.get(f"{self.url}/api/v1/{path}", params=parameters, timeout=60).json()
        assert reply["status"] == "success", reply
        return reply["data"]

    def query(self, expression):
        """The result of an instant query."""
        return self.get("query", query=expression)["result"]

    def _is_ready(self):
        # The log says so without a password, where /-/ready would need one.
        log = self._log.read_text()
        assert self._process.poll() is None, log[-3000:]
        return "Server is ready to receive web requests" in log and "Listening on" in log

    def _store_history(self, data):
        lines = []
        for name, labels, samples in sorted(self._history, key=lambda series: series[0]):
            written = ",".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in labels.items())
            lines += [f"{name}{{{written}}} {value} {seconds}\n" for seconds, value in samples]
        file = self._directory / "history.txt"
        file.write_text("".join(lines) + "# EOF\n")
        command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", file, data]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
