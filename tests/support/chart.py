"""Rendering the Helm chart."""

import json
import tempfile

import yaml

from tests.support.live import CHART


def render(plane, values, *arguments, chart=CHART):
    """The objects by kind and name. The values, a dictionary or YAML, reach Helm in a file, as most people's do."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(values if isinstance(values, str) else json.dumps(values))
        file.flush()
        text = plane.helm("template", "kubenear", chart, f"--values={file.name}", *arguments)
    objects = [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]
    by_name = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    assert len(by_name) == len(objects)
    return by_name


def pod_template(objects, name="kubenear"):
    return objects["Deployment", name]["spec"]["template"]


def container_of(objects, name="kubenear"):
    return pod_template(objects, name)["spec"]["containers"][0]


def alert_rules(objects):
    """By the alert's name."""
    groups = objects["PrometheusRule", "kubenear-alerts"]["spec"]["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


def dashboard_of(objects):
    (text,) = objects["ConfigMap", "kubenear-dashboard"]["data"].values()
    return json.loads(text)
