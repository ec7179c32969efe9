"""The notes for an answer that rests on a guess at which admission plugins run."""

from collections.abc import Container, Iterator, Sequence

from kubenear.manifests.admission import Admission
from kubenear.manifests.admission_plugins import EXTENDED_RESOURCE_TOLERATION, POD_NODE_SELECTOR
from kubenear.manifests.omissions import ASSUMPTION
from kubenear.model.diagnostic import Diagnostic, some
from kubenear.model.identity import NAMESPACE, Identity
from kubenear.model.node import Node
from kubenear.model.pod import Pod


def plugin_notes(
    admission: Admission, nodes: Sequence[Node], pods: Sequence[Pod], written: Container[Identity]
) -> Iterator[Diagnostic]:
    """`pods` are those of the input, and `written` the objects that are from files. Call it after admitting all."""
    if admission.plugins.guessed_from and admission.tolerated:
        keys = sorted({taint.key for node in nodes for taint in node.taints} & admission.tolerated)
        if keys:
            message = (
                f"pods that request {some(keys)} are taken to tolerate that taint, as on GKE, EKS and AKS, "
                f"going by node {admission.plugins.guessed_from}"
            )
            yield _note(message, EXTENDED_RESOURCE_TOLERATION)
    for namespace, selector in admission.namespace_selectors.items():
        if Identity(NAMESPACE, "", namespace) in written:
            continue
        admitted = [pod for pod in pods if pod.uid and pod.namespace == namespace]
        if admitted and not any(selector.items() <= pod.spec.node_selector.items() for pod in admitted):
            message = f"new pods get the node-selector of namespace {namespace}, though none of its pods has it"
            yield _note(message, POD_NODE_SELECTOR)


def _note(message: str, plugin: str) -> Diagnostic:
    fix = f"if your API server does not add it, pass --disable-admission-plugins {plugin}"
    return Diagnostic("note", message, code=ASSUMPTION).with_fix(fix)
