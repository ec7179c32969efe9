"""NVIDIA's ComputeDomain. Its controller makes the ResourceClaimTemplate through which pods join the domain."""

from kubenear.manifests.syntax.document import Document, dig
from kubenear.model.devices import ClaimSpec, DeviceRequest, ResourceClaimTemplate
from kubenear.model.identity import api_group

_CHANNEL = ClaimSpec(((DeviceRequest("channel", "compute-domain-default-channel.nvidia.com"),),))


def compute_domain_template(document: Document, default_namespace: str) -> ResourceClaimTemplate | None:
    """The template that the document leads to, if it is a ComputeDomain that names one."""
    value = document.value
    if dig(value, ("kind",)) != "ComputeDomain" or api_group(str(dig(value, ("apiVersion",)))) != "resource.nvidia.com":
        return None
    namespace = dig(value, ("metadata", "namespace")) or default_namespace
    name = dig(value, ("spec", "channel", "resourceClaimTemplate", "name"))
    return (
        ResourceClaimTemplate(namespace, name, _CHANNEL)
        if isinstance(name, str) and isinstance(namespace, str)
        else None
    )
