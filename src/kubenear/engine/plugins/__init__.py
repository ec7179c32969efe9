"""One plugin to a module. Each module ends with its descriptor, `PLUGIN`, which `scheduling/registry.py` lists."""
