"""The search for a group's domains and nodes. It holds no policy. docs/group-solver.md outlines its phases."""
