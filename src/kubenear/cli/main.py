"""The `kubenear` and `kubectl-near` command."""

import os

import click

from kubenear.cli.diff import diff
from kubenear.cli.explain import explain
from kubenear.cli.extender import extender
from kubenear.cli.lint import lint
from kubenear.cli.plan import plan
from kubenear.cli.rebalance import rebalance
from kubenear.cli.run import run
from kubenear.cli.snapshot import snapshot
from kubenear.cli.topology import topology
from kubenear.cli.whatif import whatif


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="kubenear", message="kubenear %(version)s")
def main() -> None:
    """Place Kubernetes pods as kube-scheduler does, and near what they need on the network.

    Exit status: 0 all is well, 1 a pod is not placed or there are findings, 2 the command could not run.
    """
    # Nothing here multiplies matrices, and starting a thread per core is much of NumPy's loading time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


main.add_command(plan)
main.add_command(explain)
main.add_command(lint)
main.add_command(diff)
main.add_command(whatif)
main.add_command(rebalance)
main.add_command(topology)
main.add_command(snapshot)
main.add_command(run)
main.add_command(extender)
