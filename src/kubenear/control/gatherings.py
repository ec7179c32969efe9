"""The waiting pods that may have to be placed together."""

from dataclasses import dataclass, field

from kubenear.engine.placed import Circle
from kubenear.engine.roster import circle_of
from kubenear.model.pod import Pod


@dataclass(slots=True)
class Gathering:
    keys: dict[str, bool] = field(default_factory=dict)
    """In order of arrival, each with whether it states a group size."""
    sized: int = 0
    last_arrival: float = 0.0


class Gatherings(dict[Circle, Gathering]):
    def add(self, pod: Pod, now: float) -> None:
        if (circle := circle_of(pod)) and pod.key not in (gathering := self.setdefault(circle, Gathering())).keys:
            gathering.keys[pod.key] = sized = pod.network.group_size is not None
            gathering.sized, gathering.last_arrival = gathering.sized + sized, now

    def remove(self, pod: Pod) -> None:
        if (circle := circle_of(pod)) and (gathering := self.get(circle)):
            gathering.sized -= gathering.keys.pop(pod.key, False)
            if not gathering.keys:
                del self[circle]

    def around(self, pod: Pod) -> Gathering | None:
        """The pod's, if any pod in it states a group size."""
        gathering = self.get(circle) if self and (circle := circle_of(pod)) else None
        return gathering if gathering and gathering.sized else None
