"""Placing a group whole: the solver chooses its domains, and the engine's filters and scores its nodes in them."""
