"""A node whose operating system or architecture is not the pod's."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache

from kubenear.advice.starting.obstacle import Obstacle
from kubenear.advice.words import either
from kubenear.engine.state.cluster import Cluster
from kubenear.model.labels import Labels, Operator
from kubenear.model.node import Node
from kubenear.model.pod import NOT_STARTED, Pod

OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
_USUAL = {OS: "linux", ARCH: "amd64"}
_WORDS_IN_IMAGES = {
    OS: {"nanoserver": "windows", "servercore": "windows", "windowsservercore": "windows"},
    ARCH: {
        **{name: name for name in ("amd64", "arm64", "ppc64le", "s390x")},
        "x86_64": "amd64",
        "aarch64": "arm64",
        "arm64v8": "arm64",
    },
}


def on_platform(cluster: Cluster, pod: Pod, node: Node, as_written: Pod) -> Iterator[Obstacle]:
    """At most one obstacle for the node's operating system, and one for its architecture."""
    for key, value in zip((OS, ARCH), platform_of(node.labels), strict=True):
        if value:
            found = _declared(pod, node, value) if key == OS else None
            if found := found or _from_images(cluster, pod, node, as_written, key, value):
                yield found


def platform_needs(pod: Pod) -> Hashable:
    """All that `on_platform` reads of a pod."""
    spec = pod.spec
    return spec.os, pod.labels.get(OS), spec.images, spec.node_selector, spec.node_affinity, spec.tolerations


def platform_of(labels: Labels) -> tuple[str | None, str | None]:
    """A node's operating system and architecture."""
    return labels.get(OS) or labels.get(f"beta.{OS}"), labels.get(ARCH) or labels.get(f"beta.{ARCH}")


def _declared(pod: Pod, node: Node, node_os: str) -> Obstacle | None:
    for source, wanted in (("spec.os", pod.spec.os), (f"label {OS}", pod.labels.get(OS))):
        if wanted and wanted != node_os:
            summary = f"{node.name} runs {node_os} and the pod's {source} is {wanted}, so the kubelet refuses it"
            return Obstacle("os", summary, f"add the nodeSelector {OS}={wanted}; no scheduler reads {source}")
    return None


def _from_images(cluster: Cluster, pod: Pod, node: Node, as_written: Pod, key: str, value: str) -> Obstacle | None:
    """No registry is asked, so what an image is built for is inferred: from its name, the pod, and where it runs."""

    def obstacle(why: str, wanted: str, is_guess: bool = False) -> Obstacle:
        summary = f"{node.name} {'runs' if key == OS else 'is'} {value}, and {why}"
        fix = f"add the nodeSelector {key}={wanted}, unless its images are built for {value}"
        return Obstacle("os" if key == OS else "architecture", summary, fix, certain=False, is_guess=is_guess)

    if key == OS and pod.spec.os:
        return None
    named = {image: _named_in(image, key) for image in pod.spec.images}
    for image, built_for in named.items():
        if built_for and built_for != value and not _runs_on(cluster, image, key, value):
            return obstacle(f"by its name image {image} is built for {built_for}", built_for)
    if selected := _selected(as_written, key):
        return None if value in selected else obstacle(f"the pod is written for {either(selected)}", selected[0])
    usual = _USUAL[key]
    if value == usual or usual not in cluster.nodes.label(key).values or _tolerates_by_name(as_written, node, value):
        return None
    if all(built_for or _runs_on(cluster, image, key, value) for image, built_for in named.items()):
        return None
    # Many images are built for several architectures, and few for several operating systems.
    return obstacle("nothing shows that the pod's images are built for that", usual, is_guess=key == ARCH)


@lru_cache(maxsize=4096)
def _named_in(image: str, key: str) -> str | None:
    """The one operating system or architecture that an image's path or tag names, as `app:1.2-arm64` does."""
    words = _WORDS_IN_IMAGES[key]
    found = {words[word] for word in re.split(r"[-/:.@]", image.lower()) if word in words}
    return found.pop() if len(found) == 1 else None


def _selected(pod: Pod, key: str) -> list[str]:
    """The values of a node label that the pod's nodeSelector or required affinity lists."""
    keys = key, f"beta.{key}"
    if values := [pod.spec.node_selector[each] for each in keys if each in pod.spec.node_selector]:
        return values
    found: set[str] = set()
    for term in pod.spec.node_affinity.required or ():
        listed = [each.values for each in term.labels if each.key in keys and each.operator is Operator.IN]
        if not listed:
            return []  # This term allows any value.
        found.update(*listed)
    return sorted(found)


def _tolerates_by_name(pod: Pod, node: Node, value: str) -> bool:
    """Whether the author has opted in to such nodes, by a toleration for a taint such as `kubernetes.io/arch=arm64`."""
    taints = [each for each in node.taints if each.value == value]
    return any(each.key and each.tolerates(taint) for each in pod.spec.tolerations for taint in taints)


def _runs_on(cluster: Cluster, image: str, key: str, value: str) -> bool:
    """Whether a pod with this image has started, and is ready, on a node with this label."""
    return any(
        image in pod.spec.images and pod.started != NOT_STARTED and pod.health == "ready"
        for node in cluster.nodes.nodes
        if node.labels.get(key) == value
        for pod in cluster.pods.by_node.get(node.name, {}).values()
    )
