"""Karpenter's NodePools."""

from kubenear.manifests.readers.containers import read_amounts
from kubenear.manifests.readers.field import Field
from kubenear.manifests.readers.metadata import Header
from kubenear.manifests.readers.nodes import read_taints
from kubenear.manifests.readers.selectors import label_key, read_labels
from kubenear.manifests.snapshot_fields import whole
from kubenear.model.identity import api_group
from kubenear.model.labels import Labels, Operator, Requirement, as_int64
from kubenear.model.node_pools import NODE_POOL_LABEL, NodePool
from kubenear.model.quantity import scheduler_units

NODE_POOL_FIELDS = whole(
    "",
    spec=whole(
        "limits weight replicas",
        template={"metadata": whole("labels"), "spec": whole("requirements taints startupTaints nodeClassRef")},
    ),
    status=whole("resources", conditions=whole("type status reason")),
)

_BOUNDS = {"Gt": (Operator.GT, 0), "Lt": (Operator.LT, 0), "Gte": (Operator.GT, -1), "Lte": (Operator.LT, 1)}
"""Each comparison as one of Kubernetes' own, and what that adds to the operand."""
_OPERATORS = *map(str, Operator), "Gte", "Lte"


def read_node_pool(header: Header) -> NodePool:
    spec, status = header.root.section("spec"), header.root.section("status")
    if not spec.has("template"):
        spec.error("is required", "template")
    template = spec.section("template")
    node_spec = template.section("spec")
    node_class = node_spec.section("nodeClassRef")
    provider = node_class.text("group") or api_group(node_class.text("apiVersion"))
    labels = {
        **read_labels(template.section("metadata"), "labels"),
        NODE_POOL_LABEL: header.name,
        "karpenter.sh/registered": "true",
        "karpenter.sh/initialized": "true",
    }
    if provider:
        labels[f"{provider}/{node_class.text('kind').lower()}"] = node_class.text("name")
    return NodePool(
        name=header.name,
        labels=Labels(labels),
        requirements=tuple(map(_requirement, node_spec.sections("requirements"))),
        taints=read_taints(node_spec, "taints"),
        startup_taints=read_taints(node_spec, "startupTaints"),
        limits=_amounts(spec.section("limits")),
        used=_amounts(status.section("resources")) if status.has("resources") else None,
        weight=spec.integer("weight", 0),
        provider=provider,
        inactive=_why_inactive(header, spec, status),
    )


def _requirement(field: Field) -> Requirement:
    key, values = label_key(field, "key"), field.texts("values")
    written = field.choice("operator", _OPERATORS, "Exists", required=True)
    if written not in _BOUNDS:
        if written == "In" and not values:
            field.error("In needs at least one value", "values")
        return Requirement(key, Operator(written), values)
    bound = as_int64(values[0]) if len(values) == 1 else None
    if bound is None:
        field.error(f"{written} needs exactly one value, an integer", "values")
    operator, shift = _BOUNDS[written]
    return Requirement(key, operator, (str((bound or 0) + shift),))


def _amounts(field: Field) -> dict[str, int]:
    return {name: scheduler_units(name, millis) for name, millis in read_amounts(field).items()}


def _why_inactive(header: Header, spec: Field, status: Field) -> str:
    if header.deleting:
        return "it is being deleted"
    if spec.has("replicas"):
        return "it sets replicas, so its size does not follow pending pods"
    for condition in status.sections("conditions"):
        if condition.text("type") == "Ready" and condition.text("status") != "True":
            reason = condition.text("reason")
            return f"it is not Ready ({reason})" if reason else "it is not Ready"
    return ""
