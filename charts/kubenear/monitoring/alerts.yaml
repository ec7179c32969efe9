# Prometheus rules for the jobs `kubenear` (run) and `kubenear-extender`.
# The chart narrows each job='...' to its release, so keep the single quotes.
groups:
  - name: kubenear-watching
    rules:
      - alert: KubenearCacheStale
        expr: kubenear_cache_stale{job='kubenear'} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: kubenear's leader has no fresh view of the cluster.
          description: "{{ $labels.instance }} is still listing, or cannot follow the API server. Its /readyz names the kinds."
      - alert: KubenearMatrixBroken
        expr: min(kubenear_matrix_valid{job='kubenear'}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The distance matrix is broken.
          description: The last good one is in force until every copy has restarted. `kubenear topology check` gives the cause.

  - name: kubenear-scheduling
    rules:
      # To hold the Lease is not enough: a leader that is still listing, or whose watches are stale, binds nothing.
      - alert: KubenearNotScheduling
        expr: >-
          absent(leader_election_master_status{job='kubenear'} == 1
          and on (instance) kubenear_cache_stale{job='kubenear'} == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Nobody schedules kubenear's pods.
          description: No copy both leads and has a fresh view of the cluster, or none can be scraped. See each copy's /readyz and log.
      - alert: KubenearWritesFailing
        expr: sum by (write) (rate(kubenear_failed_writes_total{job='kubenear'}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server refuses kubenear's writes.
          description: "It cannot write {{ $labels.write }}. A right is missing, or a webhook or a disruption budget refuses. The log has the server's words."
      - alert: KubenearSchedulingErrors
        expr: sum(rate(scheduler_schedule_attempts_total{job='kubenear',result='error'}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Attempts to schedule pods end in errors.
          description: The pods have the reason SchedulerError in their PodScheduled condition, with the cause.
      - alert: KubenearEventsDropped
        expr: sum(rate(kubenear_dropped_events_total{job='kubenear'}[5m])) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: kubenear drops Events.
          description: They arise faster than the API server takes them. Bindings are not affected.
      - alert: KubenearPodsUnschedulable
        expr: max(max_over_time(scheduler_pending_pods{job='kubenear',queue='unschedulable'}[2m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Pods do not fit.
          description: "Pods that fit on no node: {{ $value }}. `kubenear explain -A` gives the causes."
      # The count drops to 0 for a moment while a new leader tries the members again.
      - alert: KubenearGroupStranded
        expr: max(max_over_time(kubenear_groups{job='kubenear',state='stranded'}[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A group holds nodes, but one of its members finds no place.
          description: "Stranded groups: {{ $value }}. `kubenear topology check` names them, and `kubenear explain POD` says what would help."
      - alert: KubenearGroupRestartingOften
        expr: sum(increase(kubenear_group_restarts_total{job='kubenear'}[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: kubenear has restarted groups more than five times in an hour.
          description: Each restart evicts all of a group's members. The log names the groups and the causes.
      - alert: KubenearRoomReservedForLong
        expr: max(kubenear_reserved_nodes{job='kubenear'}) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: Room has been reserved for waiting groups for six hours without a break.
          description: "Nodes with reserved room: {{ $value }}. Only pods that are expected to end in time, or of a higher priority, may use it."
      - alert: KubenearDeviceConflicts
        expr: sum(increase(kubenear_device_conflicts_total{job='kubenear'}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Another scheduler allocates the same devices as kubenear.
          description: kubenear gave an allocation up because another claim held its device. Leave each pool of devices to one scheduler.

  - name: kubenear-standby
    rules:
      - alert: KubenearNoStandby
        expr: sum(up{job='kubenear'}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Only one copy of kubenear runs.
          description: If it stops, nobody schedules until another has started and listed the cluster.

  - name: kubenear-extender
    rules:
      - alert: KubenearExtenderNotReady
        expr: absent(kubenear_cache_stale{job='kubenear-extender'} == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: kubenear's extender is down, or has no fresh view of the cluster.
          description: Pods with topology rules wait. While it is down, kube-scheduler may bind no pod at all.
      - alert: KubenearExtenderErrors
        expr: sum by (result) (rate(kubenear_extender_requests_total{job='kubenear-extender',result!='ok'}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls to kubenear's extender fail.
          description: "They end as {{ $labels.result }}. A call is refused if it is malformed or lacks a client certificate."
      - alert: KubenearExtenderMatrixBroken
        expr: min(kubenear_matrix_valid{job='kubenear-extender'}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The distance matrix is broken.
          description: The last good one is in force until the extender restarts. `kubenear topology check` gives the cause.
