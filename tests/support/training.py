"""Objects of the training kinds. A template is given as a pod, and None stands for one that asks for nothing."""

import copy

from tests.support.objects import container, make, pod

JOB_SET = "jobset.sigs.k8s.io/"
LWS = "leaderworkerset.sigs.k8s.io/"
KUBEFLOW = "training.kubeflow.org/"


def template(source=None):
    source = copy.deepcopy(source or pod("x"))
    metadata = {key: value for key, value in source["metadata"].items() if key in ("labels", "annotations")}
    return {"metadata": metadata, "spec": source["spec"]}


def replicated_job(name, source=None, pods=1, **fields):
    spec = {"parallelism": pods, "completions": pods, "template": template(source)}
    return {"name": name, "template": {"spec": spec}, **fields}


def job_set(name, *jobs, annotations=None, **spec):
    return make("JobSet", name, annotations=annotations, spec={"replicatedJobs": list(jobs), **spec})


def leader_worker_set(name, worker=None, leader=None, size=2, annotations=None, group=None, **spec):
    templates = {"workerTemplate": template(worker), **({"leaderTemplate": template(leader)} if leader else {})}
    spec["leaderWorkerTemplate"] = {"size": size, **templates, **(group or {})}
    return make("LeaderWorkerSet", name, annotations=annotations, spec=spec)


def pytorch_job(name, worker=None, master=None, workers=2, **spec):
    specs = {"Master": {"template": template(master)}, "Worker": {"replicas": workers, "template": template(worker)}}
    return make("PyTorchJob", name, spec={"pytorchReplicaSpecs": specs, **spec})


def mpi_job(name, worker=None, launcher=None, workers=2, version="v2beta1", **spec):
    specs = {
        "Launcher": {"template": template(launcher)},
        "Worker": {"replicas": workers, "template": template(worker)},
    }
    return make("MPIJob", name, spec={"mpiReplicaSpecs": specs, **spec}) | {"apiVersion": f"kubeflow.org/{version}"}


def worker_group(name, source=None, **fields):
    return {"groupName": name, "template": template(source), **fields}


def ray_cluster(name, *groups, head=None, **spec):
    spec |= {"headGroupSpec": {"template": template(head)}, "workerGroupSpecs": list(groups)}
    return make("RayCluster", name, spec=spec)


def ray_job(name, *groups, head=None, **spec):
    return make("RayJob", name, spec={"rayClusterSpec": ray_cluster(name, *groups, head=head)["spec"], **spec})


def task(name, source=None, replicas=1, **fields):
    return {"name": name, "replicas": replicas, "template": template(source), **fields}


def volcano_job(name, *tasks, **spec):
    return make("Job", name, spec={"tasks": list(tasks), **spec}) | {"apiVersion": "batch.volcano.sh/v1alpha1"}


def trainer_job(name="node", source=None, **fields):
    """The replicated job of a runtime that a TrainJob's `trainer` applies to."""
    job = replicated_job(name, source or pod("x", containers=[container("node")]), **fields)
    job["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    return job


def runtime(name, *jobs, kind="ClusterTrainingRuntime", **spec):
    jobs = list(jobs or [trainer_job()])
    return make(kind, name, spec={"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": jobs}}, **spec})


def train_job(name, runtime_name, trainer=None, **spec):
    return make("TrainJob", name, spec={"runtimeRef": {"name": runtime_name}, "trainer": trainer or {}, **spec})


def runtime_patch(job_name, pod_template):
    job = {"name": job_name, "template": {"spec": {"template": pod_template}}}
    return {"manager": "example.com/me", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [job]}}}}


def one_of_each(source=None):
    """An object of each kind that has roles, all with this template, and each with its optional fields set."""
    waits = [{"name": "a", "status": "Ready"}]
    exclusive = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    subgroups = {"subGroupPolicy": {"subGroupSize": 2}}
    hosts = worker_group("g", source, replicas=2, minReplicas=1, maxReplicas=4, numOfHosts=2, labels={"a": "b"})
    partitions = {"partitionSize": 2, "totalPartitions": 2, "minPartitions": 1}
    jobs = replicated_job("a", source), replicated_job("b", source, 2, replicas=2, dependsOn=waits, groupName="g")
    return [
        job_set("js", *jobs, annotations=exclusive),
        leader_worker_set("lws", source, source, 4, group=subgroups, replicas=2, startupPolicy="LeaderReady"),
        pytorch_job("pt", source, source, runPolicy={"suspend": True}),
        mpi_job("mpi", source, source, launcherCreationPolicy="WaitForWorkersReady", runLauncherAsWorker=True),
        mpi_job("old", source, source, version="v1"),
        runtime("shared", trainer_job(source=source), podGroupPolicy={"coscheduling": {}}),
        runtime("local", trainer_job(source=source), kind="TrainingRuntime"),
        train_job("tj", "shared", {"numNodes": 2, "resourcesPerNode": {"limits": {"cpu": "1"}}}),
        ray_cluster("rc", hosts, head=source, enableInTreeAutoscaling=True),
        ray_job("rj", hosts, head=source, submitterPodTemplate=template(source)),
        volcano_job("vc", task("t", source, 4, partitionPolicy=partitions), queue="q", schedulerName="kubenear"),
    ]
