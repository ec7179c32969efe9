"""What the checks of this package return."""

from typing import Literal

from msgspec import Struct


class Obstacle(Struct, frozen=True):
    """Why a pod would not start on one node."""

    kind: Literal["os", "architecture", "multi-attach", "node-name", "provisioner"]
    summary: str
    """A clause about the pod, with no capital and no full stop."""
    fix: str
    """What to do about it, in the same form."""
    certain: bool = True
    """False if it depends on something that the input does not show, such as what an image is built for."""
    is_guess: bool = False
    """Nothing in the input speaks for it, and it is often harmless. `plan` and `lint` leave it out."""
