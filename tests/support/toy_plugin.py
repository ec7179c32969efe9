"""A filter that kubenear does not ship, written as docs/architecture.md says to.

Run as a program, this file is the `kubenear` command with the plugin registered.
"""

import numpy as np

from kubenear.engine.framework.checks import Check, Stage, StageRole
from kubenear.engine.framework.extensions import Filter
from kubenear.engine.framework.plugin import Plugin
from kubenear.model.profile import Arguments

CELSIUS, COOL = "example.com/celsius", "example.com/needs-cool-air"
TEMPERATURE = Stage("temperature", "temperature", StageRole.EXCLUDES, field=("metadata", "labels"))
MAX_CELSIUS = Arguments("maxCelsius", lambda args: args.integer("maxCelsius", 30, high=100), 30)


class ThermalFilter(Filter):
    """Keeps the pods that need cool air off hot nodes. It raises for a node whose temperature is no number."""

    static = True

    @staticmethod
    def key(pod, cluster, profile):
        return (profile.arguments(MAX_CELSIUS),) if COOL in pod.labels else None

    def __init__(self, cluster, limit):
        super().__init__(cluster)
        self._limit = limit
        column = self.nodes.label(CELSIUS)
        self._celsius = np.array([*map(int, column.values), 0])[column.codes]

    def tests(self, view):
        return [view.pick(self._celsius) <= self._limit]

    def checks(self):
        return [Check(TEMPERATURE, "node(s) were too hot", lambda row: f"{self._celsius[row]} C, over {self._limit}")]


PLUGIN = Plugin(name="Thermal", filter=ThermalFilter, stages=(TEMPERATURE,), arguments=MAX_CELSIUS)

if __name__ == "__main__":
    from kubenear.cli.main import main
    from kubenear.engine.scheduling.registry import PLUGINS

    PLUGINS.append(PLUGIN)
    main()
