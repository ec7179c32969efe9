import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings
from playwright.sync_api import sync_playwright

from kubenear.cli.main import main
from tests.support.control_plane import ControlPlane, NoControlPlaneError
from tests.support.objects import as_list

settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
settings.load_profile("repeatable")

ROOT = Path(__file__).parent.parent
MISSING = pytest.StashKey[str]()
"""Why there is no control plane."""


@pytest.fixture(autouse=True)
def _no_cluster_by_accident(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("COLUMNS", "100")


@pytest.fixture(scope="session")
def _shared_plane(request):
    """One for each process, so parallel workers share nothing."""
    try:
        plane = ControlPlane()
    except NoControlPlaneError as error:
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI must test against a control plane: {error}", pytrace=False)
        request.config.stash[MISSING] = str(error)
        pytest.skip("NO CONTROL PLANE")
    with plane:
        yield plane


@pytest.fixture
def plane(_shared_plane):
    """The real etcd and API server, emptied afterwards."""
    yield _shared_plane
    _shared_plane.clear()


def pytest_sessionfinish(session):
    """A parallel worker prints no summary, so it passes the reason to the process that does."""
    if MISSING in session.config.stash and hasattr(session.config, "workeroutput"):
        session.config.workeroutput["no_control_plane"] = session.config.stash[MISSING]


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    if reason := getattr(node, "workeroutput", {}).get("no_control_plane"):
        node.config.stash[MISSING] = reason


def pytest_terminal_summary(terminalreporter, config):
    if MISSING in config.stash:
        terminalreporter.section("NO CONTROL PLANE: nothing was tested against Kubernetes", "!", red=True, bold=True)
        terminalreporter.line(config.stash[MISSING], red=True)


@pytest.fixture
def kubenear(monkeypatch):
    """Runs the command in this process, from the project's root. `objects` go to standard input."""
    monkeypatch.chdir(ROOT)
    # The command tunes the collector for its one job, which must not outlive it here.
    monkeypatch.setattr("gc.set_threshold", lambda *_: None)

    def run(*arguments, objects=None, stdin=None):
        if objects is not None:
            stdin, arguments = json.dumps(as_list(objects), indent=1), (*arguments, "-f", "-")
        return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    return run


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("NO CHROMIUM: install it, or set CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser, kubenear, tmp_path):
    """Opens a command's page. Afterwards, it must have logged no error and fetched nothing."""
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("/page.html") or trouble.append(request.url))

    def run(*command, objects):
        (file := tmp_path / "page.html").write_bytes(kubenear(*command, "-o", "html", objects=objects).stdout_bytes)
        page.goto(file.as_uri())
        return page

    yield run
    page.close()
    assert trouble == []
