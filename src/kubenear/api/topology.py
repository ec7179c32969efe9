"""The questions of the `topology` commands. They raise as `plan` does."""

from collections import Counter
from typing import Unpack

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.api.loading import Files, Keywords, finished, load_context, only_pod, prepare, warnings_of
from kubenear.api.lookup import find_subject, namespaces_in
from kubenear.engine.queries import topology_check
from kubenear.engine.queries.group_capacity import measure_room
from kubenear.engine.queries.plan import make_plan
from kubenear.engine.queries.topology_tree import overview
from kubenear.inputs import InputOptions, Purpose, read_scheduler_config
from kubenear.manifests.controllers.base import Workload
from kubenear.model.diagnostic import InputError
from kubenear.model.pod import Pod
from kubenear.results.placement import Room
from kubenear.results.topology import Derivation, Overview, TopologyCheck
from kubenear.topology.derivation import derive


def room(pod: str | None, level: str | None, files: Files = (), **keywords: Unpack[Keywords]) -> Room:
    """How many pods like this one, or like this workload's, fit. If the files hold no node, the cluster's are used."""
    if not pod:
        gathered, engine = prepare(files, keywords, Purpose.NODES)
        return finished(measure_room(engine, only_pod(gathered), level), gathered, engine)
    gathered, context = load_context(files, keywords, lambda _kind, _value: False, Purpose.NODES, namespaces_in(pod))
    subject = find_subject(pod, gathered, anywhere=keywords.get("namespace") is None)
    if isinstance(subject, Workload):
        subject = _typical_pod(context, subject)
    return finished(measure_room(context.engine, subject, level), gathered, context.engine)


def _typical_pod(context: AdviceContext, workload: Workload) -> Pod:
    """A pod of the size that most of its pods have, and a pending one if there is one. Raises InputError."""
    if workload.controller.one_per_node:
        raise InputError(f"a {workload.kind} has one pod on each node; `plan` says which of them fit")
    pods = context.family(workload)
    if not pods:
        pods, objects = context.sources.make_pods(replace(workload, replicas=max(1, workload.replicas)), lambda _: [])
        for each in objects:
            context.cluster.change(each)
    if not pods:
        raise InputError(f"{workload.kind} {workload.name} has no pods, and would make none")
    sizes = Counter(each.spec.resources for each in pods)
    return max(pods, key=lambda each: (sizes[each.spec.resources], each.pending))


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
