"""ImageLocality: nodes that already hold the pod's images."""

import numpy as np

from kubenear.engine.arrays import Ints, Rows
from kubenear.engine.framework.extensions import Key, Scorer
from kubenear.engine.framework.plugin import Plugin, Scoring
from kubenear.engine.state.cluster import Cluster
from kubenear.model.pod import Pod
from kubenear.model.profile import Profile

_LEAST_BYTES = 23 << 20
_MOST_BYTES_PER_CONTAINER = 1000 << 20


class ImageLocalityScore(Scorer):
    static = True

    @staticmethod
    def key(pod: Pod, cluster: Cluster, profile: Profile) -> Key:
        images, nodes = pod.spec.images, cluster.nodes
        slots = len(images)
        if pod.spec.image_volumes and cluster.release.scores_image_volumes:
            images += pod.spec.image_volumes
            if cluster.release.image_volumes_raise_clamp:
                slots = len(images)
        return None if nodes.image_counts.keys().isdisjoint(images) else (images, slots, nodes.images_version)

    def __init__(self, cluster: Cluster, images: tuple[str, ...], slots: int, version: int) -> None:
        """`slots` is the number of images for which the upper clamp allows."""
        super().__init__(cluster)
        most = _MOST_BYTES_PER_CONTAINER * slots
        held = np.zeros(len(self.nodes), dtype=np.int64)
        for image in images:
            if count := self.nodes.image_counts[image]:
                holders = self.nodes.holding(image)
                # kube-scheduler keeps one size for an image: that on the first node where it saw it.
                size = self.nodes.nodes[holders.argmax()].image_bytes[image]
                held += holders * min(most, int(size * (count / len(self.nodes))))
        self._scores: Ints = 100 * (held.clip(_LEAST_BYTES, most) - _LEAST_BYTES) // (most - _LEAST_BYTES)

    def score(self, rows: Rows) -> Ints:
        return self._scores.take(rows)


PLUGIN = Plugin(
    name="ImageLocality", scoring=Scoring(scorer=ImageLocalityScore, weight=1, title="images", heading="IMAGES")
)
