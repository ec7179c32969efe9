"""The kinds whose mistakes do not stop a command: such an object is skipped, with a warning that `lint` reports."""

from msgspec.structs import replace

from kubenear.model.diagnostic import Diagnostic

LENIENT_KINDS = "ResourceQuota", "HorizontalPodAutoscaler", "ScaledObject", "Rollout", "NodePool"


def as_warning(finding: Diagnostic) -> Diagnostic:
    if finding.severity != "error":
        return finding
    warning = replace(finding, severity="warning", code=finding.code or "invalid-field", fix=None)
    return replace(warning, message=f"{finding.problem}, so this object is skipped").with_fix(finding.fix)
