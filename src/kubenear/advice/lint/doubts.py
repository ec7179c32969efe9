"""Findings that may be untrue, because they rest on something that the input does not show."""

from collections.abc import Set
from typing import Protocol

from kubenear.advice.unknown import why_unknown
from kubenear.manifests.gaps import supply
from kubenear.model import identity as ids
from kubenear.model.diagnostic import Diagnostic
from kubenear.model.gaps import Gaps
from kubenear.model.node_pools import NODE_POOL
from kubenear.model.scaling import HORIZONTAL_POD_AUTOSCALER
from kubenear.results.lint import RULES, LintFinding

_KINDS_NEEDED = {
    "budget-blocks-all": (HORIZONTAL_POD_AUTOSCALER,),
    "missing-device-claim": (ids.RESOURCE_CLAIM, ids.RESOURCE_CLAIM_TEMPLATE),
    "missing-device-class": (ids.DEVICE_CLASS,),
    "no-node-fits": (NODE_POOL,),
    "not-created": (ids.LIMIT_RANGE,),
    "provisioner-absent": (ids.CSI_NODE, ids.CSI_DRIVER),
    "replicas-do-not-fit": (NODE_POOL,),
    "rollout-deadlock": (NODE_POOL,),
    "unbindable-claim": (ids.PERSISTENT_VOLUME, ids.STORAGE_CLASS),
}
"""By rule, the kinds of which an unseen object could make a finding untrue."""

_SIZE = {"replicas", "minReplicas", "minReplicaCount", "parallelism", "completions"}
_PLACEMENT = {"nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "requests", "limits", "nodeName"}
_FIELDS_READ = {
    "budget-blocks-all": {*_SIZE, "minAvailable", "maxUnavailable", "labels"},
    "idle-selector": {"labels", "selector", "labelSelector"},
    "missing-device-claim": {"namespace", "namePrefix", "resourceClaims"},
    "not-created": {*_SIZE, "requests", "limits", "hard", "namespace"},
    "shared-group-name": {"namespace", "annotations"},
    "unknown-target": {"namespace", "namePrefix", "selector"},
    "unreachable-group-size": {*_SIZE, "podManagementPolicy"},
    "unserved-annotation": {"schedulerName"},
    "rollout-deadlock": {*_SIZE, *_PLACEMENT, "strategy", "updateStrategy", "hard"},
}
"""By rule, the fields that it compares. The rules that are not listed and need nodes read those of placement."""
_REQUIRED_FIELDS = {"selector", "containers", "accessModes", "storage"}
"""A base may leave these for its overlays to fill in."""


class Unrendered(Protocol):
    """What is yet to be done to the files before they are applied."""

    def changed_fields(self, name: str) -> Set[str]: ...

    def has_placeholder(self, name: str, line: int) -> bool: ...


def doubt(finding: LintFinding, gaps: Gaps, files: Unrendered) -> Diagnostic | None:
    """The note to give in place of a finding that may be untrue, or None if the finding stands."""
    why = _from_gaps(finding, gaps) or _from_rendering(finding, files)
    if why is None:
        return None
    reason, fix = why
    message = f"cannot tell whether {finding.rule} applies, since {reason}"
    return Diagnostic("note", message, finding.file, finding.line, finding.object).with_fix(fix)


def _from_gaps(finding: LintFinding, gaps: Gaps) -> tuple[str, str] | None:
    if finding.rule == "budget-blocks-all" and finding.field != "spec.minAvailable":
        return None  # More replicas would not help.
    namespace = (finding.object or "").partition("/")[2].rpartition("/")[0]
    for kind in _KINDS_NEEDED.get(finding.rule, ()):
        if gaps.hides(kind, namespace):
            return why_unknown(gaps, kind), supply(gaps, kind)
    return None


def _from_rendering(finding: LintFinding, files: Unrendered) -> tuple[str, str] | None:
    if not (finding.file and finding.line):
        return None
    if finding.severity == "error" and files.has_placeholder(finding.file, finding.line):
        return "this line has a variable", "lint the file once that is filled in"
    read = _FIELDS_READ.get(finding.rule) or (_PLACEMENT if RULES[finding.rule].needs_nodes else set())
    if finding.rule == "invalid-field":
        read = _REQUIRED_FIELDS & {(finding.field or "").rpartition(".")[2]}
        if finding.field == "metadata.name" and (finding.object or "").startswith("Namespace/"):
            read = {"namespace"}
    if changed := read & set(files.changed_fields(finding.file)):
        return f"Kustomize may change {min(changed)}", "lint the output of `kubectl kustomize`"
    return None
