"""The cause for a pod that is rejected before any node is looked at."""

from kubenear.advice.causes import devices
from kubenear.advice.context import AdviceContext
from kubenear.advice.words import agree, either
from kubenear.engine.framework.checks import PreFilterRejection, RejectionCode
from kubenear.model.diagnostic import did_you_mean, quoted
from kubenear.model.pod import Pod
from kubenear.model.storage import Claim
from kubenear.results.placement import Cause


def cause_of_rejection(context: AdviceContext, pod: Pod, rejection: PreFilterRejection) -> Cause:
    """The rejection in words. A code that has no words of its own gives a cause of the kind "invalid"."""
    match rejection.code:
        case RejectionCode.GATED:
            gates = f"{agree(len(pod.spec.gates), 'gate', 'gates')} {either(pod.spec.gates, 'and')}"
            fact = "no scheduler tries it until whoever set a gate removes it"
            return Cause("gates", f"it waits for the scheduling {gates}", (fact,))
        case RejectionCode.UNSUPPORTED | RejectionCode.UNREADABLE_KIND:
            return Cause("unsupported", rejection.message)
        case RejectionCode.BAD_ANNOTATION:
            return Cause("annotation", rejection.message)
        case RejectionCode.CLAIM_MISSING:
            return _missing_claim(context, pod, rejection.subject)
        case RejectionCode.CLAIM_UNBOUND:
            return _unbound_claim(context, context.cluster.storage.claims[pod.namespace, rejection.subject])
        case RejectionCode.CLAIM_UNUSABLE:
            return Cause("claim", rejection.message)
        case (
            RejectionCode.DEVICE_CLAIM_MISSING
            | RejectionCode.DEVICE_CLAIM_UNUSABLE
            | RejectionCode.DEVICE_CLASS_MISSING
        ):
            return devices.cause_of_rejection(context, pod, rejection)
        case RejectionCode.FILTER_ERROR:
            return Cause("invalid", rejection.message, (rejection.detail,))
    return Cause("invalid", ": ".join(part for part in (rejection.message, rejection.detail) if part))


def _missing_claim(context: AdviceContext, pod: Pod, name: str) -> Cause:
    claims = context.cluster.storage.claims
    hint = did_you_mean(name, sorted(each for namespace, each in claims if namespace == pod.namespace))
    summary = f"its PersistentVolumeClaim {quoted(name)} does not exist in namespace {pod.namespace}{hint}"
    other_namespaces = [namespace for namespace, each in claims if each == name]
    if not other_namespaces:
        return Cause("claim", summary)
    fact = f"namespace {min(other_namespaces)} has one of that name, but a pod can use only its own namespace's"
    return Cause("claim", summary, (fact,))


def _unbound_claim(context: AdviceContext, claim: Claim) -> Cause:
    classes, name = context.cluster.storage.classes, claim.storage_class
    if claim.volume:
        why = f"it asks for volume {claim.volume}, and the binding is not complete"
    elif not name:
        why = "it names no StorageClass and got no default, so it waits for a volume made by hand"
    elif name not in classes:
        why = f"there is no StorageClass {quoted(name)}{did_you_mean(name, sorted(classes))}"
    else:
        why = f"class {name} binds at once, and {classes[name].provisioner} has not made the volume"
    return Cause("claim", f"its PersistentVolumeClaim {quoted(claim.name)} is not bound: {why}")
