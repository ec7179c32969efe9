"""The rules of `lint`, and what it returns. Field names are the keys of the JSON output."""

from typing import Literal

from msgspec import Struct

from kubenear.model.diagnostic import Diagnostic
from kubenear.model.release import DEFAULT_RELEASE


class LintRule(Struct, frozen=True):
    severity: Literal["error", "warning"]
    about: str
    needs_nodes: bool = False


RULES = {
    "invalid-field": LintRule("error", "The API server would reject a field that bears on placement"),
    "misplaced-field": LintRule("error", "A placement field is at the wrong depth"),
    "unknown-field": LintRule("error", "A placement field is misspelt"),
    "unquoted-value": LintRule("error", "YAML makes a boolean or a number of what must be text"),
    "memory-in-millibytes": LintRule("error", "Memory or storage has the suffix m, which means thousandths of a byte"),
    "impossible-term": LintRule("error", "A term can never match, in any cluster"),
    "ored-exclusions": LintRule("error", "Exclusions are in separate terms, so each lets in what the other keeps out"),
    "idle-selector": LintRule("warning", "The selector of a spread, an affinity or a budget misses its pods"),
    "not-created": LintRule("error", "A LimitRange, a ResourceQuota or the namespace forbids a pod or a claim"),
    "tolerates-cordon": LintRule(
        "warning", "A pod outside a DaemonSet tolerates the cordon, and returns to a drained node"
    ),
    "budget-blocks-all": LintRule("warning", "A PodDisruptionBudget never allows an eviction"),
    "misspelt-annotation": LintRule("error", "A topology annotation is misspelt"),
    "misplaced-annotation": LintRule("error", "A topology annotation is on the workload or among labels"),
    "invalid-annotation": LintRule("error", "A topology annotation cannot be used as it is written"),
    "unserved-annotation": LintRule("warning", "Topology annotations are on a pod whose scheduler does not read them"),
    "unreachable-group-size": LintRule("error", "A group can never have as many pods at once as its group-size"),
    "missing-device-claim": LintRule("error", "A pod names a ResourceClaim or a template that does not exist"),
    "missing-device-class": LintRule("error", "A claim asks for a DeviceClass that does not exist"),
    "failing-device-selector": LintRule("error", "A device selector does not compile, or fails on a device"),
    "shared-group-name": LintRule(
        "warning", "Workloads that each fill a group share its name, so the second joins the first"
    ),
    "unknown-target": LintRule("warning", "A near annotation names a Service or a workload that does not exist"),
    "idle-annotation": LintRule("warning", "A topology annotation has nothing to act on"),
    "unknown-domain": LintRule("warning", "A topology annotation names what no node and no matrix entry has", True),
    "no-node-fits": LintRule("error", "No node meets all of a pod's constraints together, even when empty", True),
    "missing-topology-key": LintRule("warning", "Nodes that a pod may use lack a topology key of its rules", True),
    "spread-counts-tainted-nodes": LintRule(
        "warning", "Hard spread counts a domain that taints close to the pod", True
    ),
    "node-name-refused": LintRule("error", "A pod sets nodeName, and would not start on that node", True),
    "wrong-platform": LintRule("warning", "A pod can get a node of another operating system or architecture", True),
    "disk-on-two-nodes": LintRule("warning", "Pods that share a ReadWriteOnce disk can get different nodes", True),
    "provisioner-absent": LintRule("warning", "A claim needs a CSI driver that the cluster does not have", True),
    "unbindable-claim": LintRule(
        "warning", "A claim cannot be provisioned, and the volumes that nearly suit it do not", True
    ),
    "replicas-do-not-fit": LintRule("error", "A file raises a running workload's replicas beyond what fits", True),
    "rollout-deadlock": LintRule("error", "A rolling update would stop for ever", True),
}
"""By id. An id is never changed, or used again for something else."""


FailOn = Literal["error", "warning", "never"]


class LintFinding(Struct, frozen=True):
    rule: str
    severity: str
    object: str | None
    file: str | None
    line: int | None
    message: str
    fix: str
    field: str | None


class LintReport(Struct, frozen=True, kw_only=True):
    findings: tuple[LintFinding, ...]
    skipped: tuple[str, ...]
    """The rules that were not run, for lack of nodes."""
    suppressed: int
    """How many findings were waived by an annotation or by `--disable`."""
    in_baseline: int = 0
    undecided: int = 0
    """How many would-be findings rest on what the input does not show. Each has a note among `warnings`."""
    fail_on: FailOn = "warning"
    objects: int
    """How many workloads, pods and budgets were looked at."""
    kube_version: str = DEFAULT_RELEASE.name
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def ok(self) -> bool:
        if self.fail_on == "error":
            return all(each.severity != "error" for each in self.findings)
        return self.fail_on == "never" or not self.findings
