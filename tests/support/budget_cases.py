"""Budgets over different owners, each with whether it blocks the drain of node `a`. Node `b` has room for all."""

from tests.support.objects import HOST, budget, expression, pod, workload

ON_A = {
    "nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 100, "preference": {"matchExpressions": [expression(HOST, "In", "a")]}}
        ]
    }
}


def _case(app, kinds, blocks, **terms):
    """A Deployment or a StatefulSet has two replicas. Every pod but a DaemonSet's prefers node `a`."""
    objects = [budget(app, app, **terms)]
    for number, kind in enumerate(kinds.split()):
        template = pod(f"{app}-{number}", {"app": app, "part": str(number)}, affinity=ON_A)
        replicas = {"replicas": 2} if kind in ("Deployment", "StatefulSet") else {}
        objects.append(template if kind == "Pod" else workload(kind, f"{app}-{number}", template, **replicas))
    return app, (objects, blocks)


CASES = dict(
    [
        _case("plain", "Deployment StatefulSet", False, maxUnavailable=1),
        _case("job", "Deployment Job", True, maxUnavailable=3),
        _case("job-share", "Deployment Job", True, minAvailable="10%"),
        _case("job-number", "Deployment Job", False, minAvailable=1),
        _case("daemon", "Deployment DaemonSet", True, maxUnavailable=1),
        _case("only-daemon", "DaemonSet", False, maxUnavailable=1),
        _case("bare", "Pod Pod", True, maxUnavailable=2),
        _case("bare-number", "Pod Deployment", False, minAvailable=1),
        _case("bare-uncounted", "Pod Deployment", False, minAvailable="50%"),
        _case("neither", "Deployment", True),
        _case("zero", "Deployment", False, minAvailable=0),
        _case("rounded", "Deployment", True, minAvailable="51%"),
    ]
)
