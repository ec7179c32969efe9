"""The devices that a pod gets, for a person."""

from collections.abc import Sequence

from kubenear.model.diagnostic import some
from kubenear.report.layout import wrapped
from kubenear.results.placement import DeviceUse


def device_names(devices: Sequence[DeviceUse], most: int = 4) -> str:
    """For a cell of a table."""
    return some([each.device for each in devices], most) or "-"


def device_lines(devices: Sequence[DeviceUse], width: int, everything: bool) -> list[str]:
    """A line for each request and pool."""
    names: dict[tuple[str, str, str, str], list[str]] = {}
    for each in devices:
        names.setdefault((each.claim, each.request, each.driver, each.pool), []).append(each.device)
    shown = list(names.items()) if everything else list(names.items())[:3]
    lines = []
    for (claim, request, driver, pool), listed in shown:
        taken = some(listed, len(listed) if everything else 8)
        lines += wrapped(f"Claim {claim}, request {request}: {taken} ({driver}, pool {pool})", width)
    if len(shown) < len(names):
        lines.append(f"... and the devices of {len(names) - len(shown):,} more requests; see --all.")
    return lines
