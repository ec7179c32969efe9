"""Hold `diff`, the first fix of `explain`, and `whatif drain` to what the real controllers do with random scenarios.

    python -m tests.support.change_check FIRST_SEED COUNT [DIRECTORY]

The inputs of each disagreement are left in DIRECTORY.
"""

import itertools
import json
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from click.testing import CliRunner

import kubenear
from kubenear.api.diff import diff
from kubenear.api.whatif import whatif_drain
from kubenear.cli.main import main
from tests.support.change_lab import app_of, is_ready, is_terminating, node_of, running_lab
from tests.support.control_plane import RefusedError, address, path_of, until
from tests.support.objects import as_list
from tests.support.random_changes import NEW_IMAGE, SHARED, WORKLOAD_KINDS, ChangeScenario

_AT_ONCE = 200
_TIE_BREAKS = 40


class Check:
    """One batch of scenarios. `tally` counts what was compared, and `disagreements` has a line for each."""

    def __init__(self, lab, seeds, directory):
        self._lab, self._plane, self._directory = lab, lab.plane, directory
        self._scenarios = {each.name: each for each in map(ChangeScenario, seeds)}
        self.tally, self.disagreements = Counter(), []

    def run(self):
        for stage in (self._create, self._check_changes, self._check_fixes, self._check_drains):
            stage()
            while self._lab.restless:
                name, objects = self._lab.restless.popitem()
                self._write(f"{name}-restless", objects)
                self.disagreements.append(f"seed {self._scenarios[name].seed} never came to rest in {stage.__name__}")
            print(stage.__name__, dict(self.tally), *self.disagreements, sep="\n  ", file=sys.stderr)
        return self

    def _create(self):
        for each in self._scenarios.values():
            self._plane.create(*each.surroundings, *each.policies)
        for quota in (it for each in self._scenarios.values() for it in each.policies if it["kind"] == "ResourceQuota"):
            until(lambda quota=quota: self._plane.get(quota)["status"].get("used"), "a quota's status", 300)
        self._lab.catch_up()
        for each in self._scenarios.values():
            self._plane.create(*each.before)
        self._lab.come_to_rest(self._scenarios)

    def _snapshots(self, stage):
        """Take one real snapshot, and write each scenario's part of it to a file."""
        taken = CliRunner().invoke(main, ["snapshot", "--kubeconfig", str(self._plane.kubeconfig)])
        whole, files = json.loads(taken.stdout), {}
        shared = {each["metadata"]["name"] for each in SHARED}
        for name in self._scenarios:
            own = [each for each in whole["objects"] if _scenario_of(each) in (name, *shared)]
            files[name] = self._write(f"{name}-{stage}", whole | {"objects": own})
        return files

    def _write(self, name, value):
        path = self._directory / f"{name}.json"
        path.write_text(json.dumps(value))
        return path

    def _compare(self, what, scenario, snapshot, forecast, real, race=None):
        """`forecast` is given a snapshot and what its nodes are called there."""
        first = forecast(snapshot, {})
        if first == real:
            self.tally[f"{what}: agree"] += 1
        elif any(forecast(*each) == real for each in self._other_tie_breaks(scenario, snapshot)):
            self.tally[f"{what}: agree with ties broken otherwise"] += 1
        elif race:
            self.tally[f"{what}: differ in a race for {race}"] += 1
        else:
            self.disagreements.append(f"seed {scenario.seed}, {what}: forecast {first}, real {real}")

    def _other_tie_breaks(self, scenario, snapshot):
        """Snapshots with the nodes' names exchanged and the pods' ages shuffled, which is all that breaks our ties."""
        names, chance = [each["metadata"]["name"] for each in scenario.nodes], random.Random(0)
        for order in itertools.islice(itertools.cycle(itertools.permutations(names)), _TIE_BREAKS):
            renamed = dict(zip(names, order, strict=True))
            document = json.loads(re.sub("|".join(names), lambda it, to=renamed: to[it[0]], snapshot.read_text()))
            chance.shuffle(document["objects"])
            for each in document["objects"]:
                if "startTime" in each.get("status", {}):
                    each["status"]["startTime"] = f"2026-01-01T00:00:{chance.randrange(60):02}Z"
            yield self._write("tie", document), renamed

    def _check_changes(self):
        snapshots, before = self._snapshots("before"), {}
        for name, scenario in self._scenarios.items():
            unchanged = self._write(f"{name}-unchanged", as_list([*scenario.policies, *scenario.before]))
            review = diff((), [snapshots[name], unchanged])
            self.tally["unchanged manifests"] += 1
            self.tally["unchanged manifests beside Pending pods"] += not all(map(node_of, self._lab.pods(name)))
            if review.regressions or review.changes:
                self.disagreements.append(f"seed {scenario.seed}, unchanged: {review}")
            before[name] = self._workloads(name)
            self._lab.preempted[name].clear()
        for scenario in self._scenarios.values():
            for each in (it for it in scenario.after if it not in scenario.before):
                self._apply(each)
        self._lab.come_to_rest(self._scenarios)
        for name, scenario in self._scenarios.items():
            files = self._write(f"{name}-after", as_list(scenario.after))
            real = self._real_review(name, before[name])
            self.tally["changes that make something worse"] += bool(real[1])
            race = self._race(name, before[name], _review(snapshots[name], files), real)
            self._compare("diff", scenario, snapshots[name], lambda it, _, files=files: _review(it, files), real, race)

    def _race(self, namespace, before, forecast, real):
        """What the real components have raced for, if that can have decided the outcome."""
        if len(self._lab.preempted[namespace]) > 1 and _differs_only_in_victims(forecast, real):
            return "which pods several preemptors evict"
        refused = [name for name, (_, wanted, pods) in before.items() if name != "main" and len(pods) < wanted]
        has_gained = any(len(self._lab.pods(namespace, name)) > len(before[name][2]) for name in refused)
        if has_gained and self._lab.objects[namespace]["ResourceQuota"]:
            return "which workload gets the quota that an old pod leaves"
        return None

    def _apply(self, obj):
        """As `kubectl apply`, which keeps the replicas that a manifest leaves out."""
        try:
            live = self._plane.get(obj)
        except RefusedError:
            return self._plane.create(obj)
        kept = {"replicas": live["spec"]["replicas"]} if "replicas" in live["spec"] else {}
        return self._plane.call("PUT", address(obj), obj | {"spec": kept | obj["spec"]})

    def _workloads(self, namespace):
        """For each workload, the object, the number of pods that it wants, and its pods."""
        found = {}
        for each in (it for kind in WORKLOAD_KINDS for it in self._lab.objects[namespace][kind]):
            name, spec = each["metadata"]["name"], each["spec"]
            selector = spec["template"]["spec"].get("nodeSelector", {}).items()
            nodes = sum(selector <= it["metadata"]["labels"].items() for it in self._scenarios[namespace].nodes)
            found[name] = each, spec.get("replicas", nodes), self._lab.pods(namespace, name)
        return found

    def _real_review(self, namespace, before):
        """What `_review` should give, from the pods alone."""
        counts, worse = {}, set()
        for name, (obj, wanted, pods) in self._workloads(namespace).items():
            _, wanted_before, pods_before = before.get(name, (None, 0, []))
            counts[name] = wanted, _bound(pods_before), _bound(pods)
            ready, ready_before = sum(map(is_ready, pods)), sum(map(is_ready, pods_before))
            if _hangs(obj, pods):
                worse.add((name, "rollout-hangs"))
            elif ready < min(wanted, ready_before) or wanted - ready > wanted_before - ready_before:
                worse.add((name, "lacks pods"))
        ran = {pod["metadata"]["uid"] for _, _, pods in before.values() for pod in pods if node_of(pod)}
        preemptor = "added" if "added" in counts else "main"
        if any(each["metadata"]["uid"] in ran and app_of(each) != preemptor for each in self._lab.preempted[namespace]):
            worse.add((preemptor, "eviction"))
        return counts, worse

    def _check_fixes(self):
        """In each scenario, the first workload that lacks a pod and is offered a patch gets that patch."""
        snapshots, offered = self._snapshots("changed"), {}
        for name in self._scenarios:
            for app, (obj, wanted, pods) in self._workloads(name).items():
                if name not in offered and (_bound(pods) < wanted or not all(map(node_of, pods))):
                    fixes = kubenear.explain(f"{obj['kind']}/{app}", snapshots[name], namespace=name).fixes
                    offered |= {name: (app, fixes[0], _bound(pods))} if fixes else {}
        for name, (_, fix, _) in list(offered.items()):
            if refusal := self._apply_fix(fix):
                self.disagreements.append(f"seed {self._scenarios[name].seed}, fix: {fix.summary}: {refusal}")
                del offered[name]
        self._lab.come_to_rest(self._scenarios)
        for name, (app, fix, before) in offered.items():
            running = _bound(self._lab.pods(name, app))
            if running >= max(before, fix.running):
                self.tally["fix: kept its promise"] += 1
            else:
                found = f"promised {fix.running}, and {app} went from {before} to {running}"
                self.disagreements.append(f"seed {self._scenarios[name].seed}, fix: {fix.summary}: {found}")

    def _apply_fix(self, fix):
        """Returns the server's refusal, if there is one."""
        kind, *namespace, name = fix.object.split("/")
        flags = [f"--namespace={each}" for each in namespace]
        done = self._plane.kubectl("patch", kind, name, *flags, "--type=json", "-p", json.dumps(fix.patch), check=False)
        if done.returncode:
            return done.stderr
        if fix.delete_pods:
            self._lab.catch_up()
        for key in fix.delete_pods:
            try:
                self._plane.call("DELETE", path_of("Pod", *key.split("/")))
            except RefusedError as error:
                assert error.status == 404
        return None

    def _check_drains(self):
        snapshots, waiting = self._snapshots("fixed"), {}
        for name, scenario in self._scenarios.items():
            self._plane.call("PATCH", path_of("Node", name=scenario.drained), _CORDON)
            pods = [each for each in self._lab.pods(name) if node_of(each) == scenario.drained]
            waiting[name] = [each for each in pods if each["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"]

        def evict(namespace):
            count = len(waiting[namespace])
            there = {each["metadata"]["uid"] for each in self._lab.pods(namespace) if not is_terminating(each)}
            left = [each for each in waiting[namespace] if each["metadata"]["uid"] in there]
            waiting[namespace] = [each for each in left if not self._evict(each)]
            return len(waiting[namespace]) < count

        self._lab.come_to_rest(self._scenarios, evict)
        for name, scenario in self._scenarios.items():
            self.tally["drains that are blocked"] += bool(waiting[name])

            def forecast(snapshot, renamed, node=scenario.drained):
                (found,) = whatif_drain([renamed.get(node, node)], None, snapshot).scenarios
                return Counter(re.split("[/-]", each.pod)[1] for each in found.pods if each.outcome == "blocked")

            self._compare("drain", scenario, snapshots[name], forecast, Counter(map(app_of, waiting[name])))

    def _evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["metadata"]["name"]}}
        try:
            self._plane.call("POST", f"{address(pod)}/eviction", eviction)
        except RefusedError as error:
            assert error.status in (403, 429, 500), error
            return False
        return True


_CORDON = {
    "spec": {"unschedulable": True, "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}
}


def _scenario_of(obj):
    metadata = obj["metadata"]
    return metadata.get("namespace") or metadata["name"].partition("-")[0]


def _bound(pods):
    return sum(1 for each in pods if node_of(each))


def _hangs(obj, pods):
    """Whether a pod of an old template is left that the workload's strategy would replace."""
    strategy = obj["spec"].get("updateStrategy", {})
    if _image(obj["spec"]["template"]) != NEW_IMAGE or strategy.get("type") == "OnDelete":
        return False
    old = [each for each in pods if _image(each) != NEW_IMAGE]
    if partition := strategy.get("rollingUpdate", {}).get("partition"):
        return any(int(each["metadata"]["name"].rpartition("-")[2]) >= partition for each in old)
    return bool(old)


def _image(obj):
    return obj["spec"]["containers"][0]["image"]


def _review(snapshot, files):
    """Each workload's wanted, before and after, and what gets worse."""
    review = diff(("drain", "outage"), [snapshot, files])
    counts = {it.object.rpartition("/")[2]: (it.wanted, it.before, it.after) for it in review.workloads}
    kinds = [(it.object.rpartition("/")[2], str(it.kind)) for it in review.regressions]
    return counts, {(name, "lacks pods" if kind.startswith("not-") else kind) for name, kind in kinds}


def _differs_only_in_victims(forecast, real):
    """Preemptors race for the room that each other's victims leave, so who loses in the end depends on timing."""
    preemptors = {name for name, kind in real[1] if kind == "eviction"}

    def own(review):
        return [review[0][each] for each in preemptors], {each for each in review[1] if each[0] in preemptors}

    return bool(preemptors) and forecast != real and own(forecast) == own(real)


def check_seeds(seeds, directory, release="1.34"):
    """A control plane of its own for each batch is cheaper than emptying one."""
    tally, disagreements = Counter(), []
    for start in range(0, len(seeds), _AT_ONCE):
        with running_lab(release) as lab:
            check = Check(lab, seeds[start : start + _AT_ONCE], directory).run()
        tally, disagreements = tally + check.tally, disagreements + check.disagreements
    return tally, disagreements


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    with tempfile.TemporaryDirectory() as scratch:
        tally, disagreements = check_seeds(range(first, first + count), Path(scratch))
        for seed in {re.findall(r"\d+", each)[0] for each in disagreements} if sys.argv[3:] else ():
            for path in Path(scratch).glob(f"s{seed}-*"):
                shutil.copy(path, sys.argv[3])
    print(*(f"{count:5} {what}" for what, count in sorted(tally.items())), *disagreements, sep="\n")
    sys.exit(bool(disagreements))
