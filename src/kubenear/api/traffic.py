"""The questions about declared calls. They raise as `plan` does."""

from typing import Unpack

from msgspec.structs import replace

from kubenear.api.loading import Files, Keywords, prepare, warnings_of
from kubenear.engine.queries import traffic as queries
from kubenear.engine.queries.plan import make_plan
from kubenear.engine.queries.topology_tree import overview
from kubenear.engine.scheduling.engine import Engine
from kubenear.inputs import Purpose
from kubenear.model.diagnostic import Diagnostic, counted
from kubenear.results.traffic import TopologyPage, Traffic


def traffic(planned: bool, files: Files = (), **keywords: Unpack[Keywords]) -> Traffic:
    engine, warnings = _engine(planned, files, keywords)
    found = queries.traffic(engine.cluster)
    return replace(found, warnings=(*warnings, *found.warnings))


def page(planned: bool, files: Files = (), **keywords: Unpack[Keywords]) -> TopologyPage:
    """All that the topology page shows."""
    engine, warnings = _engine(planned, files, keywords)
    tree, calls = overview(engine.cluster, with_heat_maps=True), queries.traffic(engine.cluster)
    warnings = tuple(dict.fromkeys((*warnings, *tree.warnings, *(calls.warnings if calls.calls else ()))))
    return TopologyPage(replace(tree, warnings=warnings), calls, warnings)


def _engine(planned: bool, files: Files, keywords: Keywords) -> tuple[Engine, tuple[Diagnostic, ...]]:
    gathered, engine = prepare(files, keywords, Purpose.NODES)
    pods = gathered.inventory.pods
    if planned:
        make_plan(engine, pods, keywords.get("progress"))
    warnings = tuple(warnings_of(gathered, engine))
    if count := sum(
        bool(pod.network.near) and pod.key not in engine.cluster.pods.by_key for pod in pods if pod.pending
    ):
        hint = "" if planned else "; --planned places them first"
        warnings += (Diagnostic("note", f"left out of the traffic: {counted(count, 'pod')} with no node{hint}"),)
    return engine, warnings
