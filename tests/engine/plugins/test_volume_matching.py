"""The counts that say on which nodes a claim finds a volume agree with matching the claims node by node."""

from kubenear.engine.plugins.volume_binding.matching import Matching, suits
from kubenear.engine.state.cluster import Cluster
from tests.support.objects import HOST, ZONE, expression, make, node
from tests.support.offline import inventory_of
from tests.support.scenarios import Dice

MODES = (["ReadWriteOnce"], ["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"])


def random_storage(dice):
    objects = [node(f"n{number}", zone=dice.choice("ab")) for number in range(4)]
    for number in range(dice.randint(2, 12)):
        place = dice.choice(
            (expression(HOST, "In", f"n{dice.randrange(4)}"), expression(ZONE, "In", dice.choice("ab")))
        )
        spec = {"storageClassName": dice.choice("xxy"), "accessModes": dice.choice(MODES), "local": {"path": "/d"}}
        spec |= {"capacity": {"storage": str(dice.randint(1, 4))}}
        spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [place]}]}}}
        objects.append(make("PersistentVolume", f"v{number}", spec=spec))
    for number in range(dice.randint(1, 4)):
        spec = {"storageClassName": dice.choice("xxy"), "accessModes": dice.choice(MODES)}
        spec |= {"resources": {"requests": {"storage": str(dice.randint(1, 4))}}}
        objects.append(make("PersistentVolumeClaim", f"c{number}", spec=spec))
    return Cluster(inventory_of(objects))


def plainly_matched(cluster, claims, row):
    free = sorted(cluster.storage.volumes.values(), key=lambda each: (each.size_bytes, each.name))
    free = [each for each in free if cluster.nodes.matching(each.affinity)[row]]
    taken = []
    for claim in claims:
        suitable = (each for each in free if each.storage_class == claim.storage_class and suits(each, claim))
        taken.append(next((each for each in suitable if each not in taken), None))
    return taken


def test_each_claim_takes_the_smallest_volume_that_is_left_on_each_node():
    contested = 0
    for seed in range(400):
        cluster = random_storage(Dice(seed))
        matching = Matching(cluster, list(cluster.storage.claims.values()))
        for row in range(4):
            expected = plainly_matched(cluster, matching.claims, row)
            assert matching.volumes_on(row) == expected, seed
            assert [each[row] for each in matching.matched] == [each is not None for each in expected], seed
            contested += expected[-1] is None and plainly_matched(cluster, matching.claims[-1:], row) != [None]
    assert contested > 50
