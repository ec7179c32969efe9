"""Asking about a suspended workload, as if it were resumed now."""

from msgspec.structs import replace

from kubenear.advice.context import AdviceContext
from kubenear.engine.state.cluster import Cluster
from kubenear.inputs import Gathered
from kubenear.manifests.admission import RejectedError
from kubenear.manifests.controllers.base import Workload
from kubenear.manifests.controllers.families import lineage
from kubenear.model.diagnostic import InputError
from kubenear.model.inventory import ClusterObject
from kubenear.model.storage import Claim

RESUMED = "It is suspended, and is judged as if it were resumed now, with its template as it stands."


def resumed(workload: Workload, gathered: Gathered, context: AdviceContext) -> AdviceContext:
    """A new context, in which the workload's pods are pending after all the others.

    Raises InputError if the API server would reject them.
    """
    sources = context.sources
    if workload.template_holder and not workload.roles:
        # Without its runtime, a TrainJob's pods can still be had from its JobSet.
        below = (each for each in sources.workloads.values() if workload in lineage(each, sources.workloads)[1:2])
        workload = next(below, workload)
    for each in workload.per_template():
        try:
            sources.admission.pod(each.template)
        except RejectedError as error:
            document = sources.entries[each.template_holder or each.identity].document
            finding = document.finding("error", str(error), (*each.spec_path, error.field)).with_fix(error.fix)
            raise InputError([*gathered.warnings, finding]) from error
    pods, objects = sources.make_pods(workload, lambda _: [], context.family(workload), context.pods)
    inventory = gathered.inventory
    claims = context.cluster.storage.claims
    new: list[ClusterObject] = [
        each for each in objects if not (isinstance(each, Claim) and (each.namespace, each.name) in claims)
    ]
    inventory = replace(inventory, pods=[*inventory.pods, *pods], objects=[*new, *inventory.objects])
    engine = context.engine.on(Cluster(inventory, context.cluster.network.domains.keys))
    return AdviceContext(engine, inventory.pods, sources)
