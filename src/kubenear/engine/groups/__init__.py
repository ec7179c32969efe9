"""Placing a group whole: its members become a puzzle, a search picks domains, and the engine seats them there."""
