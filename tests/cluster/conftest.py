import pytest

from tests.support.control_plane import path_of
from tests.support.live import Running, install_chart
from tests.support.proxy import Proxy


@pytest.fixture(scope="session")
def chart(_shared_plane):
    return install_chart(_shared_plane)


@pytest.fixture
def start(plane, chart, tmp_path):
    """Starts a container of the chart, with the chart's token and arguments."""
    started = []

    def run(*flags, container="scheduler", through=None, until="ready: "):
        token, arguments = chart[container]
        kubeconfig = plane.write_kubeconfig(f"{container}-{len(started)}", token, through and through.url)
        started.append(Running(kubeconfig, tmp_path / f"{len(started)}.log", *arguments, *flags))
        started[-1].logs(until)
        return started[-1]

    yield run
    statuses = [each.stop() for each in started]
    plane.call(
        "DELETE", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases?fieldSelector=metadata.name=kubenear"
    )
    for each, status in zip(started, statuses, strict=True):
        assert status in (0, -9), each.log
        assert "Traceback" not in each.log


@pytest.fixture
def proxy(plane):
    """Ask for it before `start`, so that it outlives the processes."""
    with Proxy(plane) as running:
        yield running


@pytest.fixture
def controllers(plane):
    names = "deployment", "replicaset", "statefulset", "daemonset", "job", "persistentvolume-binder"
    process = plane.start_controllers(*names)
    yield
    plane.stop(process)
    plane.kubectl("delete", "replicasets,controllerrevisions", "--all")
    for name in plane.pods():
        plane.call("PATCH", path_of("Pod", "default", name), {"metadata": {"finalizers": None}})
