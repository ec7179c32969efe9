"""The two calls of the Python API."""

from typing import Unpack

from msgspec.structs import replace

from kubenear.api.asking import Files, Keywords, find_pod, prepare, warnings_of
from kubenear.engine.explainer import explain_pod
from kubenear.engine.planner import make_plan
from kubenear.model.results import Explanation, Plan


def plan(files: Files = (), **keywords: Unpack[Keywords]) -> Plan:
    """Place every pending pod of the files or, with none, of the cluster. Nothing is changed anywhere.

    Raises InputError or ClusterError if it cannot run. A pod that does not fit is part of the result.
    """
    gathered, engine = prepare(files, keywords)
    result = make_plan(engine, gathered.inventory.pods, keywords.get("progress"))
    return replace(result, warnings=warnings_of(gathered, engine))


def explain(pod: str, files: Files = (), **keywords: Unpack[Keywords]) -> Explanation:
    """Judge one pod, `NAME` or `NAMESPACE/NAME`, against every node. Raises as `plan` does."""
    gathered, engine = prepare(files, keywords)
    subject = find_pod(pod, gathered, anywhere=keywords.get("namespace") is None)
    return replace(explain_pod(engine, subject, gathered.inventory.pods), warnings=warnings_of(gathered, engine))
