"""The JobSet that Kubeflow Trainer makes of a TrainJob and its runtime. All values here are plain JSON."""

from typing import Any

import msgspec

from kubenear.manifests.syntax.document import FieldPath, dig, listed

_ANCESTOR = "trainer.kubeflow.org/trainjob-ancestor-step"
_TRAINER = "trainer"
_SINGLE_JOBS = (_TRAINER, "dataset-initializer", "model-initializer")
TRAINING_CONTAINER = "node"
_MPI_WORKERS = "node"
"""The name of their replicated job."""
_MERGED_BY_NAME = ("containers", "initContainers", "replicatedJobs", "volumes", "schedulingGates")
_POD_TEMPLATE = ("template", "spec", "template")


def plain_copy(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def merged(base: Any, patch: Any, key: str = "") -> Any:
    """A strategic merge patch: mappings merge, some lists merge by their items' names, and other lists are replaced."""
    if patch is None:
        return base
    if isinstance(base, dict) and isinstance(patch, dict):
        return {**base, **{name: merged(base.get(name), value, name) for name, value in patch.items()}}
    if key == "volumeMounts" and isinstance(base, list) and isinstance(patch, list):
        return base + patch
    if key not in _MERGED_BY_NAME or not (isinstance(base, list) and isinstance(patch, list)):
        return patch
    items = list(base)
    for item in patch:
        names = [dig(each, ("name",)) for each in items]
        if dig(item, ("name",)) in names:
            index = names.index(dig(item, ("name",)))
            items[index] = merged(items[index], item)
        else:
            items.append(item)
    return items


def overridden_jobs(train_spec: Any) -> list[tuple[FieldPath, Any]]:
    """The name of each replicated job that a TrainJob's spec overrides, after its path in that spec."""
    items = []
    for key in ("podSpecOverrides", "podTemplateOverrides"):
        for path, _ in listed(train_spec, key):
            items += listed(train_spec, *path, "targetJobs")
    for path, _ in listed(train_spec, "runtimePatches"):
        items += listed(train_spec, *path, "trainingRuntimeSpec", "template", "spec", "replicatedJobs")
    return [((*path, "name"), dig(item, ("name",))) for path, item in items]


def job_set_of(train_spec: Any, runtime_spec: Any) -> dict[str, Any]:
    """The `metadata` and the `spec` of the JobSet. The runtime must be valid, and have all the `overridden_jobs`."""
    job_set = merged(runtime_spec["template"], {"metadata": _job_set_metadata(train_spec)})
    for _, patch in listed(train_spec, "runtimePatches"):
        template = dig(patch, ("trainingRuntimeSpec", "template"))
        if isinstance(template, dict):
            job_set = merged(job_set, template)
    jobs = [_with_overrides(job, train_spec) for _, job in listed(job_set, "spec", "replicatedJobs")]
    jobs = [_sized(job, train_spec, runtime_spec.get("mlPolicy")) for job in jobs]
    result: dict[str, Any] = merged(job_set, {"spec": {"replicatedJobs": jobs}})
    return result


def with_pod_metadata(job_set: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """The JobSet with these labels and annotations on all its pods."""
    jobs = [_with_pod_patch(job, {"metadata": metadata}) for _, job in listed(job_set, "spec", "replicatedJobs")]
    result: dict[str, Any] = merged(job_set, {"spec": {"replicatedJobs": jobs}})
    return result


def takes_resources_per_node(job: Any, ml_policy: Any) -> bool:
    """Whether `trainer.resourcesPerNode` applies to a replicated job."""
    launcher_trains = dig(ml_policy, ("mpi", "runLauncherAsNode")) is True
    is_trainer = _ancestor(job) == _TRAINER and ml_policy is not None
    return is_trainer or (launcher_trains and dig(job, ("name",)) == _MPI_WORKERS)


def _job_set_metadata(train_spec: Any) -> dict[str, Any]:
    """Before runtimePatches, a TrainJob's spec had fields for the JobSet's labels and annotations."""
    return {key: train_spec[key] for key in ("labels", "annotations") if dig(train_spec, (key,))}


def _ancestor(job: Any) -> Any:
    return dig(job, ("template", "metadata", "labels", _ANCESTOR))


def _with_pod_patch(job: Any, patch: Any) -> Any:
    return merged(job, {"template": {"spec": {"template": patch}}})


def _with_overrides(job: Any, train_spec: Any) -> Any:
    """Apply the overrides of Trainer 2.0 and 2.1, which runtimePatches has replaced."""
    for key in ("podSpecOverrides", "podTemplateOverrides"):
        for _, override in listed(train_spec, key):
            targets = [dig(each, ("name",)) for _, each in listed(override, "targetJobs")]
            if dig(job, ("name",)) in targets:
                patch = {name: value for name, value in override.items() if name != "targetJobs"}
                job = _with_pod_patch(job, {"spec": patch} if key == "podSpecOverrides" else patch)
    return job


def _sized(job: Any, train_spec: Any, ml_policy: Any) -> Any:
    """The replicated job with the number of pods, the image and the resources that the TrainJob gives it."""
    trainer = dig(train_spec, ("trainer",))
    count = _pod_count(job, dig(trainer, ("numNodes",)), ml_policy)
    job = merged(job, {"template": {"spec": {"parallelism": count, "completions": count}}})
    if _ancestor(job) in _SINGLE_JOBS:
        job = merged(job, {"replicas": 1})
    container: dict[str, Any] = {"name": TRAINING_CONTAINER}
    if _ancestor(job) == _TRAINER:
        container["image"] = dig(trainer, ("image",))
    if takes_resources_per_node(job, ml_policy):
        container["resources"] = dig(trainer, ("resourcesPerNode",))
    if TRAINING_CONTAINER in [dig(each, ("name",)) for _, each in listed(job, *_POD_TEMPLATE, "spec", "containers")]:
        job = _with_pod_patch(job, {"spec": {"containers": [container]}})
    return job


def _pod_count(job: Any, asked: int | None, ml_policy: Any) -> Any:
    is_mpi = dig(ml_policy, ("mpi",)) is not None
    if asked is not None and is_mpi and dig(job, ("name",)) == _MPI_WORKERS:
        return max(asked - 1, 1) if dig(ml_policy, ("mpi", "runLauncherAsNode")) else asked
    if asked is not None and not is_mpi and _ancestor(job) == _TRAINER:
        return asked
    if _ancestor(job) == _TRAINER and ml_policy is not None:
        count = dig(ml_policy, ("numNodes",))
    else:
        count = dig(job, ("template", "spec", "parallelism"))
    return 1 if count is None else count
