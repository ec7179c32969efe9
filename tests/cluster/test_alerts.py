"""The chart's alerts, on made-up series, under Prometheus' own `promtool test rules`."""

import json
import subprocess

import pytest

from tests.support.chart import alert_rules, render
from tests.support.prometheus import require_prometheus

VALUES = {"monitoring": {"enabled": True}, "extender": {"enabled": True}}
LEADER = 'namespace="default",job="kubenear",instance="a"'
STANDBY = 'namespace="default",job="kubenear",instance="b"'
EXTENDER = 'namespace="default",job="kubenear-extender",instance="c"'
KUBE_SCHEDULER = 'namespace="default",job="kube-scheduler",instance="a"'
OTHER_RELEASE = 'namespace="other",job="kubenear",instance="d"'

# Series in promtool's notation, with a sample each minute.
ZERO, ONE, RISING, GONE = "0x400", "1x400", "0+10x400", "_x400"
ONCE = "0 1x400"
HEALTHY = {
    f"up{{{LEADER}}}": ONE,
    f"up{{{STANDBY}}}": ONE,
    f"leader_election_master_status{{{LEADER}}}": ONE,
    f"leader_election_master_status{{{STANDBY}}}": ZERO,
    **{f"kubenear_cache_stale{{{each}}}": ZERO for each in (LEADER, STANDBY, EXTENDER, OTHER_RELEASE)},
    **{f"kubenear_matrix_valid{{{each}}}": ONE for each in (LEADER, STANDBY, EXTENDER)},
    f'scheduler_schedule_attempts_total{{{LEADER},result="scheduled"}}': RISING,
    f'scheduler_pending_pods{{{LEADER},queue="gated"}}': ONE,
    f'kubenear_groups{{{LEADER},state="waiting"}}': ONE,
    f'kubenear_extender_requests_total{{{EXTENDER},result="ok"}}': RISING,
    # Others' series must neither raise an alert nor hide one.
    f"leader_election_master_status{{{KUBE_SCHEDULER}}}": ONE,
    f'scheduler_pending_pods{{{KUBE_SCHEDULER},queue="unschedulable"}}': ONE,
    f"leader_election_master_status{{{OTHER_RELEASE}}}": ONE,
    f"kubenear_matrix_valid{{{OTHER_RELEASE}}}": ZERO,
}
LEADS, STALE = f"leader_election_master_status{{{LEADER}}}", f"kubenear_cache_stale{{{LEADER}}}"
NEXT_LEADS, NEXT_STALE = f"leader_election_master_status{{{STANDBY}}}", f"kubenear_cache_stale{{{STANDBY}}}"
FAILED_WRITES = f'kubenear_failed_writes_total{{{LEADER},write="a binding"}}'
UNSCHEDULABLE = f'scheduler_pending_pods{{{LEADER},queue="unschedulable"}}'
STRANDED = f'kubenear_groups{{{LEADER},state="stranded"}}'
RESTARTS = f'kubenear_group_restarts_total{{{LEADER},cause="stranded"}}'
CONFLICTS = f"kubenear_device_conflicts_total{{{LEADER}}}"

# What happens, how the series differ from HEALTHY, a minute, and all the alerts that fire then.
CASES = [
    ("all is well", {}, 60, []),
    ("no copy leads", {LEADS: ZERO}, 3, ["NotScheduling"]),
    ("no copy can be scraped", dict.fromkeys((LEADS, NEXT_LEADS, STALE, NEXT_STALE), GONE), 3, ["NotScheduling"]),
    ("the leader is still listing", {STALE: ONE}, 3, ["NotScheduling", "CacheStale"]),
    (
        "copies take turns to lead, and none ends its lists",
        {LEADS: "1 0 1 0", STALE: "1 0 1 0", NEXT_LEADS: "0 1 0 1", NEXT_STALE: "0 1 0 1"},
        3,
        ["NotScheduling"],
    ),
    ("a quick failover", {LEADS: "1 0 0 0", NEXT_LEADS: "0 0 1 1"}, 3, []),
    ("the standby is down", {f"up{{{STANDBY}}}": ZERO}, 16, ["NoStandby"]),
    ("the matrix is broken", {f"kubenear_matrix_valid{{{LEADER}}}": ZERO}, 6, ["MatrixBroken"]),
    ("writes keep failing", {FAILED_WRITES: RISING}, 12, ["WritesFailing"]),
    ("one write fails", {FAILED_WRITES: ONCE}, 12, []),
    (
        "attempts end in errors",
        {f'scheduler_schedule_attempts_total{{{LEADER},result="error"}}': RISING},
        17,
        ["SchedulingErrors"],
    ),
    ("Events are dropped", {f"kubenear_dropped_events_total{{{LEADER}}}": RISING}, 12, ["EventsDropped"]),
    ("a pod waits, and is tried again meanwhile", {UNSCHEDULABLE: "1x20 0 1x20"}, 31, ["PodsUnschedulable"]),
    ("a pod waits for a short time", {UNSCHEDULABLE: ONE}, 29, []),
    ("a group is stranded, through a failover", {STRANDED: "1x7 0 1x20"}, 16, ["GroupStranded"]),
    ("a stranded group is restarted in time", {STRANDED: "1x5 0x20", RESTARTS: "0x5 1x20"}, 16, []),
    ("groups restart over and over", {RESTARTS: "0+1x60"}, 10, ["GroupRestartingOften"]),
    ("room stays reserved", {f"kubenear_reserved_nodes{{{LEADER}}}": ONE}, 361, ["RoomReservedForLong"]),
    ("a device is allocated twice", {CONFLICTS: ONCE}, 2, ["DeviceConflicts"]),
    ("that was long ago", {CONFLICTS: ONCE}, 40, []),
    ("the extender is stale", {f"kubenear_cache_stale{{{EXTENDER}}}": ONE}, 3, ["ExtenderNotReady"]),
    ("the extender is down", {f"kubenear_cache_stale{{{EXTENDER}}}": GONE}, 3, ["ExtenderNotReady"]),
    (
        "the extender refuses calls",
        {f'kubenear_extender_requests_total{{{EXTENDER},result="refused"}}': RISING},
        17,
        ["ExtenderErrors"],
    ),
    ("the extender's matrix is broken", {f"kubenear_matrix_valid{{{EXTENDER}}}": ZERO}, 6, ["ExtenderMatrixBroken"]),
]


def promtool_case(name, changes, minute, alerts):
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing",namespace="default"})',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": f'{{alertname="Kubenear{each}"}}', "value": 1} for each in alerts],
    }
    series = [{"series": key, "values": values} for key, values in (HEALTHY | changes).items()]
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [firing]}


def test_each_alert_fires_when_it_should_and_only_then(plane, tmp_path):
    require_prometheus()
    objects = render(plane, VALUES)
    assert {f"Kubenear{alert}" for *_, alerts in CASES for alert in alerts} == alert_rules(objects).keys()
    (tmp_path / "rules.yaml").write_text(json.dumps(objects["PrometheusRule", "kubenear-alerts"]["spec"]))
    suite = {"rule_files": ["rules.yaml"], "tests": [promtool_case(*case) for case in CASES]}
    (tmp_path / "tests.yaml").write_text(json.dumps(suite))
    for command in (["check", "rules", "rules.yaml"], ["test", "rules", "tests.yaml"]):
        done = subprocess.run(["promtool", *command], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("values", "present", "absent"),
    [
        ({}, "KubenearNoStandby", "KubenearExtenderNotReady"),
        ({"scheduler": {"replicas": 1}}, "KubenearNotScheduling", "KubenearNoStandby"),
        ({"scheduler": {"dryRun": True}}, "KubenearCacheStale", "KubenearNotScheduling"),
        (
            {"scheduler": {"enabled": False}, "extender": {"enabled": True}},
            "KubenearExtenderErrors",
            "KubenearNotScheduling",
        ),
        ({"monitoring": {"rules": {"disabled": ["KubenearNoStandby"]}}}, "KubenearCacheStale", "KubenearNoStandby"),
    ],
)
def test_only_the_alerts_that_apply_are_installed(plane, values, present, absent):
    alerts = alert_rules(render(plane, values, "--set=monitoring.enabled=true"))
    assert present in alerts and absent not in alerts
