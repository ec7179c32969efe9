"""Which release is followed, and what is said about fields that it lacks."""

import asyncio
import json

import pytest

import kubenear as library
from kubenear.kube import releases
from kubenear.kube.client import StatusError
from kubenear.model.diagnostic import ClusterError
from kubenear.model.release import RELEASES, Version, parse_version
from tests.control.test_scheduler import Harness
from tests.support.live import ours
from tests.support.newer_features import RESTART_ALL
from tests.support.objects import as_list, container, node, pod, scheduler_config, taint, workload
from tests.support.offline import inventory_of, plan, read


def running(version, name="n"):
    made = node(name)
    made["status"]["nodeInfo"] = {"kubeletVersion": version}
    return made


def snapshot(*objects, **header):
    envelope = {"apiVersion": "scheduler.topology/v1alpha1", "kind": "Snapshot", "formatVersion": 1}
    return envelope | header | {"objects": list(objects)}


def dumped(obj):
    obj["metadata"]["uid"] = "1"
    return obj


@pytest.mark.parametrize(
    ("text", "minor"),
    [("1.35", 35), ("v1.35.2", 35), ("v1.33.5-eks-113cf36", 33), ("v1.36.1+k3s1", 36), ("1.34+", 34), (" 1.37\n", 37)],
)
def test_a_version_is_read_as_distributions_write_it(text, minor):
    assert parse_version(text) == Version(1, minor)


@pytest.mark.parametrize(
    ("objects", "flags", "followed"),
    [
        ([node("n")], [], "1.34"),
        ([running("v1.36.1", "a"), running("v1.9.0", "b"), running("unknown", "c")], [], "1.36"),
        ([snapshot(running("v1.33.0"), kubeVersion="1.35")], [], "1.35"),
        ([snapshot(running("v1.33.0"))], [], "1.33"),
        ([snapshot(running("v1.33.0"), kubeVersion="1.35")], ["--kube-version", "v1.37.2"], "1.37"),
    ],
)
def test_the_option_outranks_the_snapshot_and_that_the_newest_kubelet(kubenear, objects, flags, followed):
    result = kubenear("plan", *flags, "-o", "json", objects=objects)
    assert (json.loads(result.stdout)["kube_version"], result.stderr) == (followed, "")


@pytest.mark.parametrize(
    "command",
    [
        "explain p",
        "explain -A",
        "lint",
        "whatif drain n",
        "whatif outage --each hostname",
        "whatif capacity p",
        "topology room",
    ],
)
def test_each_command_says_which_release_it_followed(kubenear, command):
    result = kubenear(*command.split(), "--kube-version=1.36", "-o", "json", objects=[node("n"), pod("p", cpu="1")])
    assert json.loads(result.stdout)["kube_version"] == "1.36"


@pytest.mark.parametrize(("version", "nearest"), [("1.29", "1.33"), ("1.38", "1.37"), ("2.0", "1.37")])
def test_beyond_the_range_the_nearest_release_is_followed_with_a_warning(kubenear, version, nearest):
    for flags, made in (([], running(f"v{version}.1")), (["--kube-version", version], node("n"))):
        result = kubenear("plan", *flags, "-o", "json", objects=[made])
        assert json.loads(result.stdout)["kube_version"] == nearest
        assert f"is Kubernetes {version}" in result.stderr and f"follows {nearest}" in result.stderr


@pytest.mark.parametrize("text", ["latest", "", "1", "1.x", "1.3 4"])
def test_what_is_no_version_is_an_error(kubenear, text):
    result = kubenear("plan", "--kube-version", text, objects=[node("n")])
    assert result.exit_code == 2 and "--kube-version" in result.stderr and "1.37" in result.stderr


def test_python_takes_the_version_as_a_keyword(tmp_path):
    (file := tmp_path / "in.json").write_text(json.dumps(as_list([node("n"), pod("p")])))
    assert library.plan(file, kube_version="1.33").kube_version == "1.33"
    assert library.explain("p", file, kube_version="1.37").kube_version == "1.37"


@pytest.mark.parametrize(
    ("spec", "field", "first"),
    [
        ({"resources": {"requests": {"cpu": "9"}}}, "spec.resources", "1.34"),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "absent"}]}, "spec.resourceClaims", "1.34"),
        (
            {"containers": [container() | {"restartPolicyRules": RESTART_ALL}]},
            "spec.containers[0].restartPolicyRules",
            "1.36",
        ),
        ({"hostNetwork": True, "hostUsers": False}, "spec.hostUsers", "1.36"),
        (
            {"initContainers": [container("i") | {"volumeMounts": [{"bindMountOptions": ["noexec"]}]}], "volumes": []},
            "spec.initContainers[0].volumeMounts",
            "1.37",
        ),
    ],
)
@pytest.mark.parametrize("release", RELEASES)
def test_a_later_field_is_honoured_or_left_out_with_a_warning(spec, field, first, release):
    for obj, prefix in ((pod("p", **spec), ""), (workload("Deployment", "p", pod("p", **spec)), "spec.template.")):
        warned = [each.field for each in read([node("n"), obj], release)[1] if each.severity == "warning"]
        (placement,) = plan([node("n"), obj], kube_version=release).values()
        assert (placement.node, warned) == (("n", [prefix + field]) if release < first else (None, []))


def test_a_pod_that_a_server_has_accepted_keeps_its_fields_in_any_release():
    objects = [node("n"), dumped(pod("p", priority=0, resources={"requests": {"cpu": "9"}}))]
    assert read(objects, "1.33")[1] == []
    assert plan(objects, kube_version="1.33")["p"].node is None


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"tolerations": [{"key": "k", "operator": "Matches", "value": "v"}]}, "spec.tolerations[0].operator"),
        ({"tolerations": [{"operator": "Exists", "expression": "true"}]}, "spec.tolerations[0].expression"),
        ({"affinity": {"rackAffinity": {"near": "r1"}}}, "spec.affinity.rackAffinity"),
    ],
)
def test_an_unknown_constraint_in_a_dump_costs_only_its_own_pod(spec, field):
    running_pod = dumped(pod("running", on="n", cpu="3", **spec))
    placements = plan(
        [node("n"), running_pod, dumped(pod("odd", **spec)), pod("small", cpu="1"), pod("large", cpu="2")]
    )
    assert field in placements["odd"].message
    assert (placements["small"].node, placements["large"].node) == ("n", None)
    assert [each.severity for each in read([pod("written", **spec)])[1]] == ["error"]


def test_a_slip_in_an_edited_dump_is_still_an_error():
    (finding,) = read([dumped(pod("p", affinity={"nodeAfinity": {}}))])[1]
    assert finding.severity == "error" and "nodeAffinity" in str(finding)


def test_a_taint_with_an_unknown_effect_in_a_dump_keeps_pods_off():
    assert plan([dumped(node("n", taints=[taint("k", effect="Quarantine")])), pod("p")])["p"].node is None


def test_lint_knows_the_fields_of_the_newest_release(kubenear):
    spec = {"evictionResponders": [], "tolerations": [{"key": "sla", "operator": "Gt", "value": "-5"}]}
    objects = [node("n", podPreemptionPolicy={}), pod("p", cpu="1", **spec)]
    result = kubenear("lint", "--kube-version=1.37", "-o", "json", objects=objects)
    assert json.loads(result.stdout)["findings"] == [] and "unknown" not in result.stderr


@pytest.mark.parametrize(
    ("profile", "status", "said"),
    [
        ({"plugins": {"placementScore": {}, "multiPoint": {"enabled": [{"name": "NodeDeclaredFeatures"}]}}}, 0, ""),
        ({"plugins": {"placementScore": {"enabled": [{"name": "NodeResourcesFit"}]}}}, 0, "by its own rules"),
        ({"plugins": {"rebalance": {}}}, 0, "plugins.rebalance"),
        ({"pluginConfig": [{"name": "NodeResourcesFit", "args": {"lookAhead": 2}}]}, 0, "args.lookAhead"),
        ({"plugins": {"score": {"enabled": [{"name": "NodeAffinity", "weigth": 2}]}}}, 2, "did you mean weight"),
    ],
)
def test_a_new_field_of_a_configuration_is_a_warning_and_a_slip_an_error(kubenear, tmp_path, profile, status, said):
    (file := tmp_path / "config.json").write_text(json.dumps(scheduler_config(profile)))
    result = kubenear("plan", "--config", file, objects=[node("n"), pod("p")])
    assert result.exit_code == status
    assert said in result.stderr if said else not result.stderr


class Server:
    """Gives each answer to /version once, and then stops the follower."""

    def __init__(self, *answers):
        self._answers = list(answers)

    async def call(self, method, path):
        answer = self._answers.pop(0) if self._answers else asyncio.CancelledError()
        if isinstance(answer, BaseException):
            raise answer
        return answer


def releases_followed(server, nodes=()):
    followed = []
    follower = releases.ReleaseFollower(server, None, lambda: inventory_of(list(nodes)).nodes, followed.append)
    asyncio.run(follower.start())
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(follower.follow())
    return [each.name for each in followed]


def test_run_follows_an_upgrade_and_keeps_its_release_through_an_outage(monkeypatch):
    monkeypatch.setattr(releases, "POLL_SECONDS", 0)
    emulating = {"gitVersion": "v1.36.0", "emulationMajor": "1", "emulationMinor": "35"}
    server = Server({"gitVersion": "v1.35.2"}, ClusterError("down"), emulating, {"gitVersion": "v1.36.0-gke.1"})
    assert releases_followed(server, [running("v1.33.0")]) == ["1.35", "1.36"]
    assert releases_followed(Server(StatusError(403, "no")), [running("v1.33.0")]) == ["1.33"]


def test_a_change_of_release_recounts_placed_pods_and_wakes_those_that_wait():
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    holder = pod("holder", on="n", initContainers=[container("proxy") | port | {"restartPolicy": "Always"}])
    live = Harness()
    live.see(node("n"), holder, ours("p", containers=[container() | port]))
    assert "free ports" in live.actions()[0].message
    live.core.cache.set_release(RELEASES["1.33"])
    assert live.outcomes(now=60) == [("p", "n")]
