# kube-scheduler with kubenear's extender. Give it with --config; see docs/extender.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# The nearest nodes can be chosen only if every node is offered, for placing and for preempting.
percentageOfNodesToScore: 100
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - name: DefaultPreemption
        args:
          minCandidateNodesPercentage: 100
extenders:
  - urlPrefix: http://127.0.0.1:10262
    filterVerb: filter
    preemptVerb: preempt
    nodeCacheCapable: true
    httpTimeout: 5s
    # false: no pod is bound while the extender is down. true: pods are bound without their topology rules.
    ignorable: false
