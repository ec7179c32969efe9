"""The live scheduler: SchedulerCore, joined to an API server and a clock."""
