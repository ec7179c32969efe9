"""Pod specs that the API server rejects: each with the field to blame and words of the cause."""

from tests.support.objects import PREFERRED, REQUIRED, container, expression, required_nodes

TERM = f"affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"
SPREAD = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


def asking(limits=None, **requests):
    return {"containers": [container(limits=limits, **requests)]}


def needing(*requirement):
    return {"affinity": required_nodes(expression(*requirement))}


def spreading(*changes):
    return {"topologySpreadConstraints": [SPREAD | each for each in changes]}


BAD_SPECS = [
    ({"nodeSelector": {"gpu": True}}, "nodeSelector.gpu", "not the boolean true; put it in quotes"),
    ({"nodeSelector": {"gen": 3}}, "nodeSelector.gen", "not the number 3"),
    ({"nodeSelector": {"a b": "c"}}, "nodeSelector[a b]", "is not a label key"),
    ({"nodeSelector": {"a": "b/c"}}, "nodeSelector.a", "is not a label value"),
    ({"nodeSelector": ["a=b"]}, "nodeSelector", "must be a mapping, not a list"),
    ({"nodeselector": {"a": "b"}}, "nodeselector", "did you mean nodeSelector?"),
    ({"nodeAffinity": {}}, "nodeAffinity", "belongs under affinity"),
    ({"containers": []}, "containers", "at least one container"),
    ({"containers": [container() | {"tolerations": []}]}, "containers[0].tolerations", "belongs in a pod's spec"),
    (
        {"containers": [container() | {"resources": {"request": {}}}]},
        "containers[0].resources.request",
        "mean requests?",
    ),
    (asking(memory="1.5GB"), "containers[0].resources.requests.memory", "write 1.5Gi (powers of 1024) or 1.5G"),
    (asking(memory="512 Mi"), "containers[0].resources.requests.memory", "write 512Mi, with no space"),
    (asking(memory="1K"), "containers[0].resources.requests.memory", "1k"),
    (asking(cpu="0,5"), "containers[0].resources.requests.cpu", "is not a quantity"),
    (asking(cpu="-1"), "containers[0].resources.requests.cpu", "must not be negative"),
    (asking(cpu=True), "containers[0].resources.requests.cpu", "must be a quantity"),
    (asking({"cpu": "1"}, cpu="2"), "containers[0].resources.requests.cpu", "must not exceed its limit of 1"),
    (asking(gpu="1"), "containers[0].resources.requests.gpu", "is not a resource"),
    (asking({"a.io/gpu": "0.5"}), "containers[0].resources.limits[a.io/gpu]", "whole number"),
    (asking(cpu="2") | {"resources": {"requests": {"cpu": "1"}}}, "resources.requests.cpu", "less than its containers"),
    (needing("k", "in", "v"), f"{TERM}[0].matchExpressions[0].operator", "did you mean In?"),
    (needing("k", "In"), f"{TERM}[0].matchExpressions[0].values", "needs at least one value"),
    (needing("k", "Exists", "v"), f"{TERM}[0].matchExpressions[0].values", "takes no values"),
    (needing("k", "Gt", "1", "2"), f"{TERM}[0].matchExpressions[0].values", "exactly one value"),
    (needing("k", "Gt", 4), f"{TERM}[0].matchExpressions[0].values[0]", "put it in quotes"),
    (needing("k", "Gt", "-5"), f"{TERM}[0].matchExpressions[0].values[0]", "not a label value"),
    ({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": []}}}}, TERM, "at least one term"),
    ({"affinity": {"nodeAffinity": {REQUIRED: []}}}, f"affinity.nodeAffinity.{REQUIRED}", "must be a mapping"),
    (
        {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 101, "preference": {}}]}}},
        f"affinity.nodeAffinity.{PREFERRED}[0].weight",
        "from 1 to 100",
    ),
    ({"affinity": {"podAffinity": {REQUIRED: [{}]}}}, f"affinity.podAffinity.{REQUIRED}[0].topologyKey", "is required"),
    ({"tolerations": [{"value": "x"}]}, "tolerations[0].operator", "must be Exists when there is no key"),
    ({"tolerations": [{"key": "k", "operator": "Exists", "value": "x"}]}, "tolerations[0].value", "must be empty"),
    ({"tolerations": [{"key": "k", "effect": "noschedule"}]}, "tolerations[0].effect", "did you mean NoSchedule?"),
    ({"tolerations": [{"key": "k", "tolerationSeconds": 5}]}, "tolerations[0].tolerationSeconds", "NoExecute"),
    (spreading({"maxSkew": 0}), "topologySpreadConstraints[0].maxSkew", "must be from 1"),
    (spreading({"maxSkew": "1"}), "topologySpreadConstraints[0].maxSkew", "remove the quotes"),
    (spreading({}, {}), "topologySpreadConstraints[1].topologyKey", "an earlier constraint"),
    ({"priorityClassName": "nope"}, "priorityClassName", 'no PriorityClass "nope"'),
    ({"runtimeClassName": "nope"}, "runtimeClassName", 'no RuntimeClass "nope"'),
    ({"hostNetwork": "true"}, "hostNetwork", "must be true or false"),
]


def shunning(**term):
    return {
        "affinity": {
            "podAntiAffinity": {
                REQUIRED: [{"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "x"}}} | term]
            }
        }
    }


def listening(*ports):
    return {"containers": [container() | {"ports": list(ports)}]}


# The server rejects these too, in a pod labelled app=x. The reader takes them, and only `lint` speaks up.
REJECTED_ONLY = [
    shunning(matchLabelKeys=["app"]),
    shunning(matchLabelKeys=["a"], mismatchLabelKeys=["a"]),
    shunning(namespaces=["Shop"]),
    spreading({"labelSelector": {"matchLabels": {"app": "x"}}, "matchLabelKeys": ["app"]}),
    {"nodeName": "Node_1"},
    {"schedulingGates": [{"name": "a"}, {"name": "a"}]},
    {"schedulingGates": [{"name": "a b"}]},
    {"schedulingGates": [{"name": "a"}], "nodeName": "n"},
    listening({"hostPort": 80}),
    listening({"containerPort": 80, "hostPort": 80}, {"containerPort": 81, "hostPort": 80}),
    listening({"containerPort": 80, "hostPort": 81}) | {"hostNetwork": True},
    asking({"hugepages-2Mi": "4Mi"}),
    asking({"hugepages-2Mi": "3Mi", "cpu": "1"}),
    asking(**{"a.io/gpu": "1"}),
    {
        "affinity": {
            "nodeAffinity": {
                REQUIRED: {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", "Node_1")]}]}
            }
        }
    },
]

# Unquoted, each with what kubectl makes of it.
SCALARS = {
    "y": True, "N": False, "on": True, "Off": False, "TRUE": True, "yEs": "yEs", "~": None, "Null": None,
    "010": 8, "0o17": 15, "0x1F": 31, "0b11": 3, "089": 89, "1_000": 1000, "+5": 5, "1e3": 1000, "1.10": 1.1, ".5": 0.5,
    "1.": 1, "1:30": "1:30", "2025-01-02": "2025-01-02", "=": "=", "1.2.3": "1.2.3", "1e": "1e", "0x": "0x",
    "!!str 1": "1", "'no'": "no", '!!int "7"': 7,
}  # fmt: skip
