"""The live scheduler's state machines. Events and the time go in, actions come out, and nothing waits."""
