"""`run`'s state machine on a clock that the test moves, with an API server and kubelets that act at once."""

from itertools import count

from msgspec.structs import replace

from kubenear.control.actions import Bind, Evict, EvictGroup, Reject
from kubenear.control.cache import pod_identity
from kubenear.control.group_life import GroupTiming
from kubenear.control.scheduler import SchedulerCore
from kubenear.manifests.from_server import ServedReader
from kubenear.manifests.kinds import find_kind
from kubenear.model.identity import POD, Identity
from kubenear.model.pod import Pod


class FakeClockCluster:
    """The clock is in seconds since 1970. Evicted pods stay terminating until `finish` is called."""

    def __init__(self, *objects, preempts=True, **timing):
        self._options = preempts, GroupTiming(**timing)
        self.core = SchedulerCore("kubenear", [], None, *self._options)
        self.now, self._uids = 0.0, count()
        self.messages, self.group_evictions = {}, []
        self.refusal = None
        """If it is set, the API server refuses a group's evictions with this message."""
        self.create(*objects)

    def create(self, *objects):
        for each in objects:
            each["metadata"]["uid"] = str(next(self._uids))
            entry = ServedReader().read(find_kind(each["kind"]), each)[0]
            value = entry.value
            if isinstance(value, Pod):
                value = replace(value, started=self.now) if value.node else replace(value, created=self.now)
            self.core.observe(entry.identity, value, self.now)
        return self

    def pod(self, name):
        return self.core.cache.served[Identity(POD, "default", name)]

    def change(self, name, **fields):
        changed = replace(self.pod(name), **fields)
        self.core.observe(pod_identity(changed), changed, self.now)

    def finish(self, *names):
        for name in names:
            self.core.observe(Identity(POD, "default", name), None, self.now)
        return self

    def nodes(self, prefix):
        """Those of the bound pods whose names start so, sorted. Terminating pods are left out."""
        pods = (each for each in self.core.cache.served.values() if isinstance(each, Pod))
        return sorted(pod.node for pod in pods if pod.name.startswith(prefix) and pod.node and not pod.terminating)

    def run_until(self, moment):
        """Decide all that falls due up to then."""
        while True:
            while (actions := self.core.decide(self.now)) is not None:
                for action in actions:
                    self._carry_out(action)
            assert not self.core.life.faults
            if self.now >= moment:
                return self
            self.now = min(moment, self.core.next_due())

    def restart(self):
        """Put a new process in this one's place, which knows only what it lists."""
        served, self.core = self.core.cache.served, SchedulerCore("kubenear", [], None, *self._options)
        for identity, value in served.items():
            self.core.observe(identity, value, self.now)
        self.core.resume_groups()
        return self

    def _carry_out(self, action):
        if isinstance(action, Bind):
            self.change(action.pod.name, node=action.node, nominated_node="", started=self.now)
        elif isinstance(action, Evict):
            self.change(action.victim.name, terminating=True, preempted=True)
        elif isinstance(action, EvictGroup):
            self._evict_group(action)
        elif isinstance(action, Reject) and action.news:
            assert action.error is None, action.error
            self.messages[action.pod.name] = action.message
            self.change(action.pod.name, unscheduled=(action.reason, action.message), nominated_node=action.nomination)

    def _evict_group(self, action):
        self.group_evictions.append((self.now, sorted(pod.name for pod in action.members)))
        if self.refusal:
            self.core.group_eviction_failed(action, action.members, self.refusal, self.now)
            return
        for pod in action.members:
            self.change(pod.name, terminating=True)
        self.core.life.restarts.succeeded(action, self.now)
