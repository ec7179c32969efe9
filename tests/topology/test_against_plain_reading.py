import pytest

from tests.support.objects import config_map, node, pod
from tests.support.offline import distances, explain, feasible
from tests.support.plain_topology import UNKNOWN, PlainTopology
from tests.support.random_network import random_labels, random_matrix, random_rules
from tests.support.scenarios import Dice


@pytest.mark.parametrize("batch", range(10))
def test_feasible_nodes_distances_and_the_nearest_agree(batch):
    for seed in range(100 * batch, 100 * batch + 100):
        dice = Dice(seed)
        nodes = [node(f"n{number}", labels) for number, labels in enumerate(random_labels(dice, dice.randint(3, 9)))]
        labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in nodes}
        document = random_matrix(dice)
        objects, peers = [*nodes, *([config_map(document)] if document else [])], []
        for number in range(dice.choice((0, 1, 1, 2, 3))):
            rules, annotations = random_rules(dice, bool(document))
            peers.append((dice.choice([*labels] * 9 + ["gone"]), rules))
            objects.append(pod(f"peer-{number}", near=annotations, on=peers[-1][0]))
        rules, annotations = random_rules(dice, bool(document))

        result, plain = explain("p", [*objects, pod("p", near=annotations)]), PlainTopology(labels, document)

        ranks = {name: plain.rank(name, rules, peers) for name in labels}
        allowed = [name for name in labels if plain.allows(name, rules, peers)]
        assert distances(result) == {name: None if rank[0] == UNKNOWN else rank[0] for name, rank in ranks.items()}, (
            seed
        )
        assert feasible(result) == allowed, seed
        nearest = [name for name in allowed if ranks[name] == min(map(ranks.get, allowed))]
        assert [each.name for each in result.nodes if each.scores] == nearest, seed
