# The other score plugins add up to at most 1,000 points. At this weight, a single point of preferred
# node affinity is worth more, so they only break its ties. kube-scheduler takes this file too.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      score:
        enabled:
          - {name: NodeAffinity, weight: 1001}
