"""The questions of the `topology` commands. They raise as `plan` does."""

from typing import Unpack

from msgspec.structs import replace

from kubenear.api.loading import Files, Keywords, find_pod, finished, only_pod, prepare, warnings_of
from kubenear.engine.queries import topology_check
from kubenear.engine.queries.group_capacity import measure_room
from kubenear.engine.queries.plan import make_plan
from kubenear.engine.queries.topology_tree import overview
from kubenear.inputs import InputOptions, Purpose, read_scheduler_config
from kubenear.model.diagnostic import InputError
from kubenear.results.placement import Room
from kubenear.results.topology import Derivation, Overview, TopologyCheck
from kubenear.topology.derivation import derive


def room(pod: str | None, level: str | None, files: Files = (), **keywords: Unpack[Keywords]) -> Room:
    """How many pods like this one fit. If the files hold no node, the cluster's are used."""
    gathered, engine = prepare(files, keywords, Purpose.NODES)
    subject = find_pod(pod, gathered, keywords.get("namespace") is None) if pod else only_pod(gathered)
    return finished(measure_room(engine, subject, level), gathered, engine)


def check(against: str | None, files: Files = (), **keywords: Unpack[Keywords]) -> TopologyCheck:
    old = read_scheduler_config(InputOptions(matrix=against))
    gathered, engine = prepare(files, keywords, Purpose.NODES)
    found = topology_check.check(engine.cluster, gathered.inventory.pods, old.matrix, engine)
    return replace(found, warnings=(*old.warnings, *gathered.warnings))


def distance(
    names: tuple[str, str], level: str | None, metric: str | None, files: Files = (), **keywords: Unpack[Keywords]
) -> Derivation:
    gathered, engine = prepare(files, keywords, Purpose.DISTANCES)
    if (matrix := engine.cluster.matrix) and matrix.fault:
        raise InputError(matrix.fault)
    return replace(derive(engine.cluster.network, *names, level, metric), warnings=warnings_of(gathered, engine))


def show(planned: bool, with_heat_maps: bool, files: Files = (), **keywords: Unpack[Keywords]) -> Overview:
    gathered, engine = prepare(files, keywords, Purpose.NODES)
    if planned:
        make_plan(engine, gathered.inventory.pods, keywords.get("progress"))
    found = overview(engine.cluster, with_heat_maps)
    return replace(found, warnings=(*warnings_of(gathered, engine), *found.warnings))
