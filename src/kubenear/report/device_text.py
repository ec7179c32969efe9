"""The devices that a pod gets, for a person."""

from collections.abc import Sequence

from kubenear.model.devices import MOST_DEVICES_IN_A_CLAIM
from kubenear.model.diagnostic import some
from kubenear.report.layout import wrapped
from kubenear.results.placement import DeviceUse


def device_names(devices: Sequence[DeviceUse], most: int = 4) -> str:
    """For a cell of a table."""
    return some([each.device for each in devices], most) or "-"


def device_sentences(devices: Sequence[DeviceUse], most_devices: int = MOST_DEVICES_IN_A_CLAIM) -> list[str]:
    """One for each request and pool."""
    names: dict[tuple[str, str, str, str], list[str]] = {}
    for each in devices:
        names.setdefault((each.claim, each.request, each.driver, each.pool), []).append(each.device)
    return [
        f"Claim {claim}, request {request}: {some(listed, most_devices)} ({driver}, pool {pool})"
        for (claim, request, driver, pool), listed in names.items()
    ]


def device_lines(devices: Sequence[DeviceUse], width: int, everything: bool) -> list[str]:
    sentences = device_sentences(devices) if everything else device_sentences(devices, most_devices=8)
    shown = sentences if everything else sentences[:3]
    lines = [line for sentence in shown for line in wrapped(sentence, width)]
    if len(shown) < len(sentences):
        lines.append(f"... and {len(sentences) - len(shown):,} more; see --all.")
    return lines
