"""The rule about topology keys that some of a pod's nodes lack."""

from collections.abc import Iterator
from typing import NamedTuple

from kubenear.advice.lint.subject import Remark, Remarks, Subject
from kubenear.advice.words import agree, label_keys, names
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.diagnostic import counted, suggestion
from kubenear.model.labels import REGION, ZONE
from kubenear.model.network import NearPeers
from kubenear.model.node import Node

_RULED_OUT = "the pod can never go there"
_IGNORED = "the rule does not apply there"
_SUCCESSORS = {"failure-domain.beta.kubernetes.io/zone": ZONE, "failure-domain.beta.kubernetes.io/region": REGION}


class _KeyUse(NamedTuple):
    """A constraint of the pod that needs a topology key on the nodes."""

    path: FieldPath
    key: str
    is_required: bool
    consequence: str
    """What follows for the nodes that lack the key."""


def missing_keys(subject: Subject, eligible: list[Node], levels: tuple[str, ...]) -> Remarks:
    """Report each topology key of the pod that nodes lack, among the `eligible` ones that it could otherwise use.

    A constraint that is only a preference is reported if all of them lack its key, so that it can do nothing at all.
    """
    for use in (*_uses_in_spec(subject), *_uses_in_annotations(subject, levels)):
        lacking = [node for node in eligible if use.key not in node.labels]
        all_lack_it = len(lacking) == len(eligible)
        if not lacking or not (use.is_required or all_lack_it):
            continue
        who = f"{len(lacking):,} of the {counted(len(eligible), 'node')} that it may use ({names(lacking)})"
        message = f"{who} {agree(len(lacking), 'lacks', 'lack')} the label {use.key}, so {use.consequence}"
        fix = f"label them, or require the key with node affinity ({use.key} Exists)"
        if use.key in _SUCCESSORS:
            fix = f"write {_SUCCESSORS[use.key]}, which has replaced that label"
        elif all_lack_it:
            fix = suggestion(use.key, label_keys(eligible)) or fix
        yield Remark("missing-topology-key", use.path, message, fix)


def _uses_in_spec(subject: Subject) -> Iterator[_KeyUse]:
    for path, term in subject.pod_terms():
        consequence = _RULED_OUT if term.is_required_affinity else _IGNORED
        yield _KeyUse((*path, "topologyKey"), term.topology_key, term.is_required, consequence)
    for path, constraint in subject.spread_constraints():
        consequence = _RULED_OUT if constraint.hard else _IGNORED
        yield _KeyUse((*path, "topologyKey"), constraint.topology_key, constraint.hard, consequence)


def _uses_in_annotations(subject: Subject, levels: tuple[str, ...]) -> Iterator[_KeyUse]:
    annotations = subject.pod.network
    for key in annotations.anti_affinity.peer_keys:
        yield _KeyUse(subject.topology_annotation("anti-affinity"), key, is_required=True, consequence=_RULED_OUT)
    terms = [term for term in annotations.nearness.terms if isinstance(term, NearPeers) and term.level in levels]
    for index, term in enumerate(sorted(terms, key=lambda each: levels.index(each.level))):
        path = subject.topology_annotation("max-distance" if term.level_is_default else "affinity")
        # Of several levels, only the widest has the limit.
        yield _KeyUse(path, term.level, index == 0 and term.max_distance is not None, "their distance is unknown")
    if annotations.own.has_hard_shape:
        shape = annotations.own.shape
        if shape.within:
            yield _KeyUse(subject.topology_annotation("within"), shape.within, is_required=True, consequence=_RULED_OUT)
        for each in shape.slices:
            path = subject.topology_annotation("slice-within")
            yield _KeyUse(path, each.key, is_required=True, consequence=_RULED_OUT)
