"""ResourceQuotas."""

from kubenear.manifests.readers.containers import read_amounts
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.known_fields import Shape
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.snapshot_fields import whole
from kubenear.model.diagnostic import quoted, suggestion
from kubenear.model.labels import Operator, Requirement
from kubenear.model.quotas import ResourceQuota

QUOTA_FIELDS = whole("spec", status=whole("used"))

_QUOTA_SPEC = Shape("hard scopeSelector scopes")
_SCOPES = (
    *("Terminating", "NotTerminating", "BestEffort", "NotBestEffort"),
    *("PriorityClass", "CrossNamespacePodAffinity", "VolumeAttributesClass"),
)
_OPERATORS = Operator.IN, Operator.NOT_IN, Operator.EXISTS, Operator.DOES_NOT_EXIST


def read_quota(header: Header) -> ResourceQuota:
    spec = header.root.section("spec", _QUOTA_SPEC)
    used = read_amounts(header.root.section("status").section("used"))
    return ResourceQuota(header.namespace, header.name, read_amounts(spec.section("hard")), _scopes(spec), used)


def _scopes(spec: Field) -> tuple[Requirement, ...]:
    scopes = []
    for index, name in enumerate(spec.texts("scopes")):
        if name not in _SCOPES:
            spec.error(f"{quoted(name)} is not a scope", "scopes", index, fix=suggestion(name, _SCOPES))
        scopes.append(Requirement(name, Operator.EXISTS))
    for each in spec.section("scopeSelector").sections("matchExpressions"):
        name = each.choice("scopeName", _SCOPES, "", required=True)
        operator = each.choice("operator", _OPERATORS, Operator.EXISTS, required=True)
        scopes.append(Requirement(name, operator, each.texts("values")))
    return tuple(scopes)
