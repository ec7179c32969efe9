"""The live scheduler: the dispatcher, joined to an API server and a clock."""
