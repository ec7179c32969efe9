"""What a snapshot keeps of the objects of dynamic resource allocation. Drivers' own parameters are left out."""

from kubenear.manifests.snapshot_fields import whole

_CLAIM_SPEC = {"devices": whole("requests constraints")}

SLICE = whole("spec")
TAINT_RULE = whole("spec")
CLASS = {"spec": whole("selectors extendedResourceName")}
TEMPLATE = {"spec": {"spec": _CLAIM_SPEC}}
CLAIM = whole(
    "",
    spec=_CLAIM_SPEC,
    status=whole(
        "reservedFor",
        allocation=whole("nodeSelector", devices=whole("results")),
        devices=whole("driver pool device", conditions=whole("type status")),
    ),
)
