"""Asking the engine about objects, with no files and no cluster."""

import json

from kubenear.engine.queries.daemon_nodes import daemon_nodes
from kubenear.engine.queries.explain import explain_pod
from kubenear.engine.queries.plan import make_plan
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.scheduling.registry import plugin_schemas
from kubenear.engine.state.cluster import Cluster
from kubenear.manifests.catalog import Catalog
from kubenear.manifests.readers.scheduler_config import read_config
from kubenear.model.release import parse_version
from tests.support.objects import as_list, scheduler_config


def read(source, kube_version=None):
    """The inventory and the findings, from objects or from the text of a file."""
    if not isinstance(source, str | bytes):
        source = json.dumps(as_list(source), indent=1)
    catalog = Catalog()
    if kube_version:
        catalog.versions.given = parse_version(kube_version)
    catalog.add_file(source.encode() if isinstance(source, str) else source, "in.yaml")
    return catalog.inventory(daemon_nodes), catalog.findings


def inventory_of(source, kube_version=None):
    inventory, findings = read(source, kube_version)
    assert not any(each.severity == "error" for each in findings), findings
    return inventory


def profiles_of(*profiles):
    found, findings = read_config(json.dumps(scheduler_config(*profiles)).encode(), "config.json", plugin_schemas())
    assert not any(each.severity == "error" for each in findings), findings
    return found


def engine_for(objects, profile=None, levels=None, kube_version=None):
    """The engine, and every pod by its key."""
    inventory = inventory_of(objects, kube_version)
    engine = Engine(Cluster(inventory, levels), profiles_of(profile or {}))
    return engine, {pod.key: pod for pod in inventory.pods}


def explain(name, objects, **options):
    engine, pods = engine_for(objects, **options)
    return explain_pod(engine, pods[name if "/" in name else f"default/{name}"], pods.values()).explanation


def whole_plan(objects, **options):
    engine, pods = engine_for(objects, **options)
    return make_plan(engine, pods.values())


def plan(objects, **options):
    """Each pending pod's placement, by the pod's name."""
    return {each.pod.partition("/")[2]: each for each in whole_plan(objects, **options).pods}


def nodes_of(placements):
    return {name: each.node for name, each in placements.items()}


def feasible(explanation):
    return [each.name for each in explanation.nodes if each.feasible]


def distances(explanation):
    return {each.name: each.distance for each in explanation.nodes}
