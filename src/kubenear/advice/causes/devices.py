"""Clauses about a pod's device claims, and the causes for claims, templates and classes that cannot be used."""

from collections.abc import Iterable

from kubenear.advice.causes.context import CauseContext, Clause
from kubenear.advice.context import AdviceContext
from kubenear.advice.words import where
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.engine.plugins.dynamic_resources.filtering import DynamicResourcesFilter
from kubenear.engine.state.cluster import Cluster
from kubenear.engine.state.devices import Devices
from kubenear.model.diagnostic import did_you_mean, quoted, some
from kubenear.model.identity import RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE
from kubenear.model.pod import Pod
from kubenear.results.placement import Cause


def devices(context: CauseContext) -> Clause:
    """Say what the pod needs, and what the failed node that comes closest has."""
    failures, cluster = context.failures, context.advice.cluster
    device_filter = failures.filter(DynamicResourcesFilter)
    closest = device_filter.closest_shortage(context.failed.rows)
    if closest is None:
        return Clause(f"its devices cannot be worked out on {context.these}", [context.detail()])
    row, shortage = closest
    node = cluster.nodes.names[row]
    if context.left:
        return Clause(f"{context.these_with_verb('has', 'have')} too few devices for it")
    if not cluster.devices.slices:
        fact = "a device driver publishes them; from files, add the output of kubectl get resourceslices -o yaml"
        return Clause(f"it needs {shortage.needs}, and there is no ResourceSlice", [fact])
    if not shortage.suitable:
        return Clause(f"it needs {shortage.needs}, and {context.no_node} has any such device", _stray_slices(cluster))
    facts = [] if len(context.failed) == 1 else [f"{context.no_node} comes closer"]
    holders = [] if context.failure.even_when_empty else device_filter.holders(row)
    if holders:
        facts.append(f"devices of {node} are held by {_claims_in_words(cluster.devices, holders)}")
        if cluster.pods.any_below(context.pod.priority):
            facts.append("preemption never frees a device")
    return Clause(f"it needs {shortage.needs}; {node} has {shortage.has}", facts)


def _stray_slices(cluster: Cluster) -> list[str]:
    named = {reach.node for each in cluster.devices.slices.values() for reach in each.reaches if reach.node}
    unknown = sorted(named - cluster.nodes.rows.keys())
    return [f"there are ResourceSlices for {some(unknown)}, but no such Node"] if unknown else []


def _claims_in_words(state: Devices, keys: Iterable[str]) -> str:
    """A claim goes by its first pod, which is what people know it by."""
    words = []
    for key in keys:
        namespace, _, name = key.partition("/")
        users = state.claims[namespace, name].users
        words.append(f"{namespace}/{users[0].name}" if users else f"claim {key}, which no pod uses")
    return some(dict.fromkeys(words))


def allocated_claims(context: CauseContext) -> Clause:
    """Name the allocated claim whose devices the failed nodes cannot reach."""
    cluster, row = context.advice.cluster, context.failures.row(context.failed[0])
    unreachable = context.failures.filter(DynamicResourcesFilter).unreachable
    claim = next(claim for claim, elsewhere in unreachable if elsewhere[row])
    subject = f"its claim {claim.name} is allocated already, and its devices"
    if context.left:
        return Clause(f"{subject} pin it to {where(cluster, context.left, context.failed)}")
    if reaching := context.failures.passing(context.failure):
        return Clause(f"{subject} can be used only on {where(cluster, reaching, context.failed)}", [context.detail()])
    return Clause(f"{subject} can be used on no node", [context.detail()])


def cause_of_rejection(context: AdviceContext, pod: Pod, rejection: PreFilterRejection) -> Cause:
    """For a claim, a template or a class that is missing or cannot be used."""
    state, name = context.cluster.devices, rejection.subject
    if rejection.code is RejectionCode.DEVICE_CLAIM_UNUSABLE:
        return Cause("device-claim", rejection.message)
    is_absent = "does not exist" if context.sources.has_cluster else "is not in the input"
    if rejection.code is RejectionCode.DEVICE_CLASS_MISSING:
        summary = f"its claim asks for the DeviceClass {quoted(name)}, which {is_absent}"
        return Cause(
            "device-claim",
            summary + did_you_mean(name, sorted(state.classes)),
            ("a device driver's chart installs its classes",),
        )
    made = dict(pod.claim_statuses)
    is_template = any(each.template == name and each.name not in made for each in pod.spec.device_claims)
    kind, known = (RESOURCE_CLAIM_TEMPLATE, state.templates) if is_template else (RESOURCE_CLAIM, state.claims)
    hint = did_you_mean(name, sorted(each for namespace, each in known if namespace == pod.namespace))
    summary = f"its {kind} {quoted(name)} of namespace {pod.namespace} {is_absent}{hint}"
    facts = []
    if elsewhere := [namespace for namespace, each in known if each == name]:
        facts.append(f"namespace {min(elsewhere)} has one of that name, but a pod can use only its own namespace's")
    if (pod.namespace, name) in (state.claims if is_template else state.templates):
        other, field = (
            (RESOURCE_CLAIM, "resourceClaimName")
            if is_template
            else (RESOURCE_CLAIM_TEMPLATE, "resourceClaimTemplateName")
        )
        facts.append(f"there is a {other} of that name, which a pod names with {field}")
    return Cause("device-claim", summary, tuple(facts))
