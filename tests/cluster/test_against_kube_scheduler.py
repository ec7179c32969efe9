"""The engine beside the real kube-scheduler. `make fuzz` is the long form of this."""

import pytest
import yaml

from tests.conftest import ROOT
from tests.support.differential import ask_kube_scheduler, disagreement, try_seed
from tests.support.objects import make


@pytest.mark.parametrize("seed", range(70))
def test_a_random_scenario_is_decided_alike(plane, seed):
    assert try_seed(plane, seed)[1] is None


@pytest.mark.parametrize("seed", range(6))
def test_a_random_scenario_with_devices_is_decided_alike(plane, seed):
    assert try_seed(plane, seed, devices=True)[1] is None


@pytest.mark.parametrize(("config", "outvoted"), [(None, True), ("preferences-win.yaml", False)])
def test_preferences_are_outvoted_except_under_the_example_configuration(plane, config, outvoted):
    def load(name):
        return yaml.safe_load((ROOT / "examples" / name).read_text())

    nodes, spec = load("cluster.yaml")["items"], load("preferred-affinity.yaml")["spec"]["template"]["spec"]
    subjects = [make("Pod", f"p{number}", spec=spec) for number in range(8)]
    profile = load(f"config/{config}")["profiles"][0] if config else {}
    answers = ask_kube_scheduler(plane, nodes, subjects, profile)
    assert ({each["node"] for each in answers} != {"a3", "b1"}) == outvoted
    assert disagreement(nodes, subjects, profile, answers) is None
