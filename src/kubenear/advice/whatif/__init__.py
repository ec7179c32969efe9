"""What the controllers and the scheduler would do after a drain, an outage, a rollout or a scaling."""
