"""Put the same pods to the real kube-scheduler and to the engine, and compare what each decides.

    python -m tests.support.differential [--kube-version 1.33] FIRST_SEED COUNT [DIRECTORY]

Each disagreement is shrunk and saved in DIRECTORY, in the form that tests/engine/recorded holds.
"""

import argparse
import json
import re
import signal
import sys
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from kubenear.engine.queries.explain import explain_pod
from kubenear.engine.scheduling.decision import Decision
from kubenear.engine.scheduling.failures import NoNodes
from tests.support.control_plane import VERSIONS, ControlPlane, RefusedError, address, until
from tests.support.device_answers import adopt_allocations, claims_of, delete_claims
from tests.support.objects import make
from tests.support.offline import engine_for
from tests.support.random_devices import DeviceScenario
from tests.support.scenarios import Scenario

_PLACED = ("Successfully bound pod to node", "Trying to bind volumes for pod")
_FAILED = ("Unable to schedule pod", "Error scheduling pod")
_UNBOUND = "PreFilter.VolumeBinding", "PVC is not bound"
_SUFFIX = re.compile(r" (no new claims to deallocate|still not schedulable|preemption: |not found$).*")


class SchedulerLog:
    def __init__(self, path):
        self._path, self._offset, self.entries = path, 0, []

    def about(self, name, key="pod"):
        self._read()
        return [each for each in self.entries if _name(each.get(key)) == name]

    def wait_for(self, messages, pod, key="pod"):
        """The entries about a pod, up to the first whose message starts as one of these does."""

        def found():
            entries = self.about(pod["metadata"]["name"], key)
            last = next((index for index, each in enumerate(entries) if each["msg"].startswith(messages)), None)
            return last is not None and entries[: last + 1]

        return until(found, f"kube-scheduler to log {messages}", 30)

    def _read(self):
        with self._path.open("rb") as log:
            log.seek(self._offset)
            complete = log.read().rpartition(b"\n")[0]
        self._offset += len(complete)
        lines = complete.split(b"\n")
        self.entries += [json.loads(line) for line in lines if line.startswith(b"{") and b'"Response Body"' not in line]


def _name(reference):
    return reference.get("name") if isinstance(reference, dict) else reference


def ask_kube_scheduler(plane, objects, subjects, profile):
    """One answer per subject, up to the first that preempts."""
    try:
        for obj in objects:
            plane.create(obj)
            if "deletionTimestamp" in obj["metadata"] and obj.get("status", {}).get("phase") != "Succeeded":
                plane.call("DELETE", address(obj), {"gracePeriodSeconds": 3600})
        flags = "-v=10", "--logging-format=json"
        scheduler = plane.start_scheduler(profile, *flags, percentageOfNodesToScore=100)
        try:
            log, answers = SchedulerLog(plane.log_of("kube-scheduler")), []
            for nominee in (each for each in objects if each.get("status", {}).get("nominatedNodeName")):
                log.wait_for(_FAILED, nominee)
            for subject in subjects:
                answers.append(_attempt(plane, log, subject))
                if "victims" in answers[-1]:
                    break
            return answers
        finally:
            plane.stop(scheduler)
    finally:
        plane.clear()
        if any(each["kind"] == "ResourceClaim" for each in objects):
            delete_claims(plane)


def _attempt(plane, log, subject):
    plane.create(subject)
    *entries, last = log.wait_for(_PLACED + _FAILED, subject)
    if last["msg"].startswith(_PLACED):
        scores = {}
        for entry in entries:
            if entry["msg"] == "Plugin scored node for pod":
                scores.setdefault(entry["node"], {}).update({entry["plugin"]: entry["score"]} if entry["score"] else {})
        if last["msg"] == _PLACED[1]:
            _let_volume_writes_settle(plane, log, subject["metadata"]["name"])
        chosen = _name(last["node"])
        return {"node": chosen, "feasible": sorted(scores) or [chosen], "scores": scores} | claims_of(plane, subject)
    answer = {"feasible": [], "message": _SUFFIX.sub("", last.get("err", NoNodes().reason))}
    status = until(lambda: (status := plane.get(subject)["status"]).get("conditions") and status, "the condition")
    if "nominatedNodeName" in status:
        entries = log.wait_for("Async Preemption finished", subject, key="preemptor")
        victims = [each["victim"] for each in entries if "victim" in each and each["msg"].startswith("Preemptor")]
        answer["nominated"] = status["nominatedNodeName"]
        answer["victims"] = sorted(f"{each['namespace']}/{each['name']}" for each in victims)
    else:
        plane.delete(subject)
        log.wait_for("Delete event for unscheduled pod", subject)
    return answer


def _let_volume_writes_settle(plane, log, name):
    """kube-scheduler reserves volumes in the background, and trips over itself if the next pod comes too soon."""
    unbound = [each for each in log.about(name) if (each.get("logger"), each["msg"]) == _UNBOUND]
    until(lambda: sum(each.get("verb") == "PUT" for each in log.about(name)) >= len(unbound), "a write per claim")
    # Watches keep their order, so once it has seen these two, it has seen its own writes.
    spec = {"storageClassName": "marker", "accessModes": ["ReadWriteOnce"]}
    plane.create(
        make("PersistentVolume", name, spec=spec | {"capacity": {"storage": "1"}, "hostPath": {"path": "/"}}),
        make("PersistentVolumeClaim", name, spec=spec | {"resources": {"requests": {"storage": "1"}}}),
    )
    until(lambda: log.about(name, "cacheKey") and log.about(f"default/{name}", "cacheKey"), "the markers")


def disagreement(objects, subjects, profile, answers, kube_version=None):
    """The first difference between the answers and the engine's, or None."""
    engine, pods = engine_for(objects + subjects, profile, kube_version=kube_version)
    for subject, answer in zip(subjects, answers, strict=False):
        pod = pods[f"{subject['metadata'].get('namespace', 'default')}/{subject['metadata']['name']}"]
        ours = explain_pod(engine, pod).explanation
        nodes = {each.name: each for each in ours.nodes}
        found = {"feasible": [name for name, each in nodes.items() if each.feasible]}
        if ours.node:
            found["node"] = answer["node"] if answer.get("node") in ours.best else ours.node
            scored = found["feasible"] if len(found["feasible"]) > 1 and answer.get("scores") else ()
            found["scores"] = {
                name: {plugin: score for plugin, score in nodes[name].scores.items() if score} for name in scored
            }
        else:
            found["message"] = _SUFFIX.sub("", ours.message)
        if ours.preemption:
            # kube-scheduler does not always say so when a victim is terminating already.
            logged = answer.get("victims", ())
            victims = [key for key in ours.preemption.victims if key in logged or not pods[key].terminating]
            found |= {"nominated": ours.preemption.node, "victims": victims}
        if (
            not answer.get("scores")
            and answer.get("node") in found["feasible"]
            and not any(each.scores for each in ours.nodes)
        ):
            found["feasible"] = answer["feasible"]  # With every score plugin off, it stops at the first feasible node.
        for key in sorted((answer.keys() | found.keys()) - {"claims"}):
            if answer.get(key) != found.get(key):
                return f"{pod.key}: {key}: kube-scheduler {answer.get(key)}, kubenear {found.get(key)}"
        if ours.node:
            reservations = engine.cycle(pod).reservations(engine.cluster.nodes.rows[answer["node"]])
            engine.simulate(replace(pod, nominated_node=""), Decision(answer["node"], reservations=reservations))
            if difference := adopt_allocations(engine.cluster, answer.get("claims", ())):
                return f"{pod.key}: {difference}"
    return None


def try_seed(plane, seed, devices=False):
    """The scenario with kube-scheduler's answers, and how the engine differs from them."""
    scenario = DeviceScenario(seed) if devices else Scenario(seed)
    record = {"objects": scenario.objects, "subjects": scenario.subjects, "profile": scenario.profile}
    while "answers" not in record:
        try:
            record["answers"] = ask_kube_scheduler(plane, **record)
        except RefusedError as error:
            # Now and then the dice give a pod less as a whole than its containers ask for.
            if not (invalid := re.search(r'Pod \\"([a-z0-9-]+)\\" is invalid: spec.resources', str(error))):
                raise
            for part in ("objects", "subjects"):
                record[part] = [each for each in record[part] if each["metadata"]["name"] != invalid[1]]
    record["kube_version"] = plane.release
    return record, disagreement(**record)


def shrink(plane, record):
    """Drop objects and subjects for as long as there is still a disagreement."""
    for part in ("subjects", "objects"):
        for index in reversed(range(len(record[part]))):
            smaller = {key: record[key] for key in ("objects", "subjects", "profile")}
            smaller[part] = record[part][:index] + record[part][index + 1 :]
            needed = json.dumps(record[part][index]["metadata"]["name"]) in json.dumps(smaller)
            if needed and record[part][index]["kind"] in ("Namespace", "PriorityClass", "RuntimeClass"):
                continue
            try:
                smaller["answers"] = ask_kube_scheduler(plane, **smaller)
            except (RefusedError, TimeoutError):
                continue
            smaller["kube_version"] = plane.release
            if disagreement(**smaller):
                record = smaller
    return record


def main(first, count, directory=None, kube_version="1.34", devices_every=3):
    outcomes, differing = Counter(), 0
    with ControlPlane(kube_version) as plane:
        for seed in range(first, first + count):
            record, difference = try_seed(plane, seed, devices=kube_version != "1.33" and seed % devices_every == 0)
            outcomes.update(
                "placed" if "node" in each else "preempting" if "victims" in each else "refused"
                for each in record["answers"]
            )
            if difference:
                differing += 1
                print(f"seed {seed}: {difference}", flush=True)
                if directory:
                    Path(directory).mkdir(parents=True, exist_ok=True)
                    Path(directory, f"seed-{seed}.json").write_text(json.dumps(shrink(plane, record)) + "\n")
    print(f"{differing} of {count} scenarios disagree; pods: {dict(outcomes)}")
    return bool(differing)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped too.
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("directory", nargs="?")
    parser.add_argument("--kube-version", choices=VERSIONS, default="1.34")
    parser.add_argument("--devices-every", type=int, default=3, metavar="N", help="one scenario in N has devices")
    sys.exit(main(**vars(parser.parse_args())))
