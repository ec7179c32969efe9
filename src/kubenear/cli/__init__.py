"""The commands. Each loads what it needs only when it runs."""
