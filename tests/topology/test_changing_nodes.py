"""A network that has followed nodes as they come, go and are relabelled gives the distances of a new one."""

from kubenear.topology.network import Network
from tests.support.objects import HOST, config_map
from tests.support.offline import inventory_of
from tests.support.random_network import random_labels, random_matrix
from tests.support.scenarios import Dice


def everything_about(network, keys):
    found = [network.domains.carried, network.fits]
    for key in keys:
        level = network.domains.level(key)
        found += [level.paths, level.of_node.tolist(), level.by_value]
        for metric in network.metrics or [network.default_metric]:
            found += [network.distances(key, (key, domain), metric).tolist() for domain in range(len(level))]
    return found


def test_a_network_that_followed_its_nodes_equals_a_new_one():
    followed = 0
    for seed in range(150):
        dice = Dice(seed)
        document = random_matrix(dice)
        matrix = document and inventory_of([config_map(document)]).matrix
        labels = random_labels(dice, 6)
        network = Network(labels, matrix)
        for step in range(12):
            row, change = dice.randrange(len(labels)), dice.choice(("join", "join", "leave", "relabel"))
            new = dice.choice((dice.choice(labels), random_labels(dice, 1)[0])) | {HOST: f"h{dice.randrange(99)}"}
            old = None if change == "join" else labels.pop(row)
            if change == "leave" and labels:
                new = None
            else:
                labels.insert(row, new)
            if network.change_node(row, old, new):
                followed += 1
            else:
                network = Network(labels, matrix)
            keys = dice.several(network.domains.keys, 1, 3)
            assert everything_about(network, keys) == everything_about(Network(labels, matrix), keys), (seed, step)
    assert followed > 1000
