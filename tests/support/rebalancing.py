"""Asking `rebalance` about objects, and making its moves in them."""

import copy
import json
import tempfile
from pathlib import Path

from kubenear.advice.rebalance.movable import Limits
from kubenear.api.rebalance import rebalance
from tests.support.objects import as_list, container, owned, pod

GPU = "nvidia.com/gpu"


def moves_for(objects, wanted=None, **limits):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "in.json").write_text(json.dumps(as_list(objects)))
        return rebalance(wanted, Limits(**limits), path)


def replica(name, on, app=None, **options):
    """A running pod of the ReplicaSet `app`, which is by default its name up to the last dash."""
    app = app or name.rpartition("-")[0] or name
    return owned(pod(name, {"app": app}, on=on, **options), "ReplicaSet", app)


def gpus(count):
    return [container(limits={GPU: str(count)})]


def key_of(obj):
    return f"{obj['metadata'].get('namespace', 'default')}/{obj['metadata']['name']}"


def on_nodes(objects, nodes):
    """A copy in which the pods with these keys are on these nodes. None makes a pod pending."""
    objects = copy.deepcopy(objects)
    for each in objects:
        if each["kind"] == "Pod" and key_of(each) in nodes:
            each["spec"].pop("nodeName", None)
            if nodes[key_of(each)]:
                each["spec"]["nodeName"] = nodes[key_of(each)]
    return objects


def after(objects, moves):
    return on_nodes(objects, {each.pod: each.to for each in moves})


def steps(result):
    return [(each.pod.partition("/")[2], each.source, each.to) for each in result.moves]
