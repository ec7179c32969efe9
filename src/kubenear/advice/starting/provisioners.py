"""A claim whose volume has been asked for and has not come, or whose provisioner does not seem to run."""

from datetime import UTC, datetime

from kubenear.advice.starting.obstacle import Obstacle
from kubenear.engine.state.storage import Storage
from kubenear.model.diagnostic import closest
from kubenear.model.pod import NOT_STARTED, Pod
from kubenear.model.storage import NO_PROVISIONER, Claim, StorageClass


def unanswered(storage: Storage, pod: Pod) -> Obstacle | None:
    """The first claim that a scheduler has handed to its provisioner, and that is not bound yet.

    Only a server's claim counts, since a plan marks claims in the same way. The provisioner may merely be slow.
    """
    for claim, storage_class in _to_provision(storage, pod):
        if claim.uid and claim.selected_node and pod.uid:
            driver = storage_class.driver
            summary = f"it {has_waited(pod)} for {driver} to provision claim {claim.name} on {claim.selected_node}"
            absence = why_absent(storage, storage_class)
            fix = f"see the events of claim {claim.name}, and the log of that provisioner"
            if absence:
                summary, fix = f"{summary}; {absence}", _install(storage_class)
            return Obstacle("provisioner", summary, fix, certain=bool(absence))
    return None


def not_installed(storage: Storage, pod: Pod) -> Obstacle | None:
    """The first claim that needs a CSI driver which is missing, where the input shows what drivers the nodes have."""
    if storage.csi_nodes:
        for claim, storage_class in _to_provision(storage, pod):
            has_volumes = storage.free_volumes[storage_class.name].by_affinity
            if not has_volumes and (absence := why_absent(storage, storage_class)):
                summary = f"claim {claim.name} needs {storage_class.driver} to provision it; {absence}"
                return Obstacle("provisioner", summary, _install(storage_class), certain=False)
    return None


def absent_driver_facts(storage: Storage, pod: Pod) -> list[str]:
    """For a pod with an unbound Immediate claim, how long it has waited and whether the driver is missing."""
    for claim, storage_class in _to_provision(storage, pod):
        if not storage_class.delayed:
            since = [f"the pod {has_waited(pod)}"] if pod.created != NOT_STARTED else []
            absence = why_absent(storage, storage_class) if claim.uid or storage.csi_nodes else None
            return [*since, absence] if absence else since
    return []


def has_waited(pod: Pod) -> str:
    if pod.created == NOT_STARTED:
        return "waits"
    return f"has waited since {datetime.fromtimestamp(pod.created, UTC):%Y-%m-%dT%H:%M:%SZ}"


def why_absent(storage: Storage, storage_class: StorageClass) -> str | None:
    """The sign that a class's CSI driver is not installed. Other provisioners, with a / in their name, leave none."""
    driver = storage_class.driver
    if "/" in driver or driver in storage.drivers:
        return None
    known = {*storage.drivers, *(name for each in storage.csi_nodes.values() for name in each.installed)}
    if driver in known or any(each.storage_class == storage_class.name for each in storage.volumes.values()):
        return None
    similar = closest(driver, sorted(known))
    return "no CSIDriver or CSINode names that driver" + (f", though one names {similar}" if similar else "")


def _install(storage_class: StorageClass) -> str:
    return f"install {storage_class.driver}, or make the claim again with a class other than {storage_class.name}"


def _to_provision(storage: Storage, pod: Pod) -> list[tuple[Claim, StorageClass]]:
    found = []
    for name in pod.claims:
        claim = storage.claims.get((pod.namespace, name))
        storage_class = storage.classes.get(claim.storage_class or "") if claim and not claim.volume else None
        if claim and storage_class and storage_class.provisioner != NO_PROVISIONER:
            found.append((claim, storage_class))
    return found
