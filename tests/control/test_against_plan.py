"""`plan` and the live scheduler's state machine come to the same decisions."""

from collections import Counter

from msgspec.structs import replace

from kubenear.control.actions import Bind, Evict, Reject
from kubenear.control.cache import pod_identity
from kubenear.control.queue import ACTIVE
from kubenear.control.scheduler import SchedulerCore
from kubenear.engine.queries.plan import make_plan
from kubenear.engine.scheduling.engine import Engine
from kubenear.engine.state.cluster import Cluster
from kubenear.model.identity import NODE, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM, GroupKind, Identity
from kubenear.model.pod import DEFAULT_SCHEDULER
from kubenear.model.storage import Claim, Volume
from tests.support.busy import busy_cluster
from tests.support.offline import inventory_of, profiles_of


def identity_of(item, number):
    """Only claims and volumes are looked up by their identity."""
    if isinstance(item, Claim):
        return Identity(PERSISTENT_VOLUME_CLAIM, item.namespace, item.name)
    if isinstance(item, Volume):
        return Identity(PERSISTENT_VOLUME, "", item.name)
    return Identity(GroupKind("", type(item).__name__), "", str(number))


class Live:
    """Gives each pod one turn, and lets victims leave at once, as a plan does."""

    def __init__(self, inventory, profiles):
        self.core = SchedulerCore(DEFAULT_SCHEDULER, profiles, None, preempts=True)
        for node in inventory.nodes:
            self.core.observe(Identity(NODE, "", node.name), node, 0)
        for number, item in enumerate(inventory.objects):
            self.core.observe(identity_of(item, number), item, 0)
        for pod in inventory.pods:
            self.core.observe(pod_identity(pod), pod, 0)
        self.nodes, self.messages, self.victims = {}, {}, set()
        while (actions := self.core.decide(now=5)) is not None:
            self._follow(actions)

    def _follow(self, actions):
        leaving = [each.victim for each in actions if isinstance(each, Evict)]
        for victim in leaving:
            self.victims.add(victim.key)
            self.core.observe(pod_identity(victim), None, 0)
        for action in actions:
            if isinstance(action, Bind):
                self.nodes[action.pod.key] = action.node
            elif isinstance(action, Reject):
                self.messages.setdefault(action.pod.key, action.message)
                self.core.queue.take(action.pod.key)
                if leaving:
                    self._let_in(action.pod, action.nomination)

    def _let_in(self, pod, node):
        if pod.network.group:
            # A group would search again, and may then prefer other nodes of the room that was made.
            self.nodes[pod.key] = node
            self.core.observe(pod_identity(pod), replace(pod, node=node), 0)
        else:
            self.core.queue.waiting[pod.key].state = ACTIVE
            self.core.queue.promote(pod.key)


def test_a_plan_and_the_live_scheduler_agree_on_nodes_victims_messages_and_nominations():
    seen = Counter()
    for seed in range(500):
        objects, profile = busy_cluster(seed)
        inventory, profiles = inventory_of(objects), profiles_of(profile)
        engine = Engine(Cluster(inventory), profiles)
        nominees = set(engine.cluster.nominees)
        plan, live = make_plan(engine, inventory.pods), Live(inventory, profiles)

        preemptions = {each.pod: each.preemption for each in plan.pods if each.preemption}
        nodes = {each.pod: each.node for each in plan.pods if each.node}
        assert live.nodes == nodes | {key: each.node for key, each in preemptions.items()}, seed
        assert live.victims == {key for each in preemptions.values() for key in each.victims}, seed
        assert live.messages == {each.pod: each.message for each in plan.pods if each.node is None}, seed
        assert live.core.cluster.nominees.keys() == engine.cluster.nominees.keys(), seed

        seen["preemption"] += len(preemptions)
        seen["group"] += sum(each.placed for each in plan.groups)
        seen["nomination kept"] += len(engine.cluster.nominees)
        seen["nomination lost"] += len(nominees - engine.cluster.nominees.keys() - live.nodes.keys())
    assert min(seen.values()) >= 30, seen
