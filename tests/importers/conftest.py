import json
from types import SimpleNamespace

import pytest

from kubenear.importers import session


@pytest.fixture(autouse=True)
def _quick_and_direct(monkeypatch):
    monkeypatch.setattr(session, "RETRY_PAUSES", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("NETBOX_URL", "NETBOX_TOKEN", "APIC_URL", "APIC_USERNAME", "APIC_PASSWORD"):
        monkeypatch.delenv(name, raising=False)
    for name in ("URL", "TOKEN", "USERNAME", "PASSWORD"):
        monkeypatch.delenv(f"PROMETHEUS_{name}", raising=False)


@pytest.fixture
def imported(kubenear, tmp_path):
    """Runs an import. Its `distance` asks kubenear about the matrix and the labels that came out."""

    def run(*arguments, text=None, labelled=True):
        matrix, labels = tmp_path / "matrix.json", tmp_path / "labels.yaml"
        result = kubenear(
            "topology", "import", *arguments, "--output-file", matrix, *["--labels", labels] * labelled, stdin=text
        )
        assert (result.exit_code, result.stdout) == (0, ""), result.stderr
        given = ["--matrix", matrix, *["-f", labels] * labelled]

        def distance(*names):
            answer = kubenear("topology", "distance", *names, *given, "-o", "json")
            assert answer.exit_code < 2 and "warning" not in answer.stderr, answer.stderr
            return json.loads(answer.stdout)["distance"]

        found = SimpleNamespace(text=matrix.read_text(), told=result.stderr, distance=distance, given=given)
        found.labels = labels.read_text() if labelled else None
        return found

    return run


@pytest.fixture
def refused(kubenear, tmp_path):
    """Runs an import that must fail and leave the old output as it was. Gives what it said."""

    def run(*arguments, text=None):
        (old := tmp_path / "old.json").write_text("old")
        result = kubenear("topology", "import", *arguments, "--output-file", old, stdin=text)
        assert (result.exit_code, result.stdout, old.read_text()) == (2, "", "old"), result.stderr
        return result.stderr

    return run
