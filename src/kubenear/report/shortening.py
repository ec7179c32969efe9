"""Short forms of the engine's messages. No other module of the package looks inside a message.

They rely on kube-scheduler's wording, which the engine's messages must match. Any other message is left whole.
"""

import re

from kubenear.results.placement import Reason

_KEY_PREFIX = re.compile(r"(?<=^spread over )[^ ]*/")


def briefly(reason: Reason) -> str:
    """The detail alone, except that a lack of a resource needs the resource's name, which only its message has."""
    if reason.detail and reason.message.startswith("Insufficient "):
        return f"{reason.message.removeprefix('Insufficient ')} {reason.detail}"
    return reason.detail or reason.message


def without_subject(message: str) -> str:
    """A filter's message, for a line that has already named or counted the nodes."""
    return message.removeprefix("node(s) ")


def without_key_prefix(stage: str) -> str:
    """A stage of the funnel, with `spread over topology.kubernetes.io/zone` shortened to `spread over zone`."""
    return _KEY_PREFIX.sub("", stage)
