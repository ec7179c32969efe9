"""A fleet of three node sizes in racks of 40, and several kinds of pending pods in apps of 50 replicas."""

from tests.support import objects
from tests.support.objects import HOST, PREFERRED, RACK, REQUIRED, SWITCH, ZONE, expression

REPLICAS = 50


def fleet(count):
    for number in range(count):
        rack, doubling = number // 40, 2 ** (number % 3)
        labels = {
            SWITCH: f"leaf-{number // 20}",
            "disktype": "hdd" if number % 2 else "ssd",
            "generation": str(number % 7),
        }
        yield objects.node(
            f"node-{number:05}",
            labels,
            zone=f"zone-{rack % 4}",
            rack=f"rack-{rack}",
            cpu=str(16 * doubling),
            memory=f"{64 * doubling}Gi",
            taints=[] if number % 10 else [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}],
        )


def fabric(node_count):
    """Each rack hangs from its zone's spine, and each spine from the core."""
    links = [(f"rack-{rack}", f"spine-{rack % 4}", 1) for rack in range(-(-node_count // 40))]
    return objects.config_map(objects.matrix(*links, *((f"spine-{zone}", "core", 2) for zone in range(4))))


def _peers(app, key):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": f"app-{app}"}}}


def _node_affinity(app):
    zones = expression(ZONE, "In", f"zone-{app % 4}", f"zone-{(app + 1) % 4}")
    affinity = objects.required_nodes(zones, expression("generation", "Gt", str(app % 3)))
    ssd = {"matchExpressions": [expression("disktype", "In", "ssd")]}
    affinity["nodeAffinity"][PREFERRED] = [{"weight": 1 + app % 100, "preference": ssd}]
    return {"affinity": affinity, "tolerations": [{"key": "dedicated", "operator": "Exists"}]}


def _spread(app):
    actions = {ZONE: "DoNotSchedule", HOST: "ScheduleAnyway"}
    constraints = [_peers(app, key) | {"maxSkew": 1, "whenUnsatisfiable": action} for key, action in actions.items()]
    return {"topologySpreadConstraints": constraints}


def _topology(app):
    """Every other app keeps near one rack; the rest near their peers, one to a host."""
    if app % 2:
        return {"near": {"affinity": f"{RACK}=rack-{app % 125}", "max-distance": "2"}}
    return {"near": {"affinity": RACK, "max-distance": "2", "anti-affinity": HOST, "group": f"app-{app}"}}


RULES = {
    "basic": lambda app: {},
    "node-affinity": _node_affinity,
    "anti-affinity": lambda app: {"affinity": {"podAntiAffinity": {REQUIRED: [_peers(app, HOST)]}}},
    "pod-affinity": lambda app: {
        "affinity": {"podAffinity": {PREFERRED: [{"weight": 50, "podAffinityTerm": _peers(app, RACK)}]}}
    },
    "spread": _spread,
    "distinct": _node_affinity,
    "topology": _topology,
    "nothing-fits": lambda app: _spread(app) | {"containers": [objects.container(cpu=str(65 + app))]},
}


def pods(workload, count):
    """In `distinct`, each pod is an app of its own."""
    for number in range(count):
        app = number if workload == "distinct" else number // REPLICAS
        size = objects.container(cpu=f"{100 + app % 900}m", memory=f"{128 + app % 1999}Mi")
        spec = {"schedulerName": "default-scheduler", "containers": [size]} | RULES[workload](app)
        yield objects.pod(f"pod-{number:06}", {"app": f"app-{app}"}, **spec)


def cluster(workload, node_count, pod_count):
    return [*fleet(node_count), *([fabric(node_count)] if workload == "topology" else []), *pods(workload, pod_count)]
