"""The scheduler as a process: it starts its parts, and stops them on a signal."""

import asyncio
import logging
import signal
from contextlib import suppress

from kubenear.control.dispatcher import Dispatcher
from kubenear.inputs import Options, read_rules
from kubenear.kube.client import connect
from kubenear.scheduler.loop import Loop
from kubenear.scheduler.monitoring import Monitor

log = logging.getLogger("kubenear")


async def serve(options: Options, name: str, address: tuple[str, int] | None) -> None:
    rules = read_rules(options)
    for warning in rules.warnings:
        log.warning("%s", warning)
    dispatcher = Dispatcher(name, rules.profiles, rules.matrix, rules.levels)
    monitor = Monitor(name, dispatcher.queue)
    async with connect(options.kubeconfig, options.context) as client, monitor.serving(address) as url:
        log.info("scheduling pods with schedulerName %s on %s; listening on %s", name, client.credentials.server, url)
        running = asyncio.create_task(Loop(client, dispatcher, monitor).run())
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        with suppress(asyncio.CancelledError):
            await running
    log.info("stopped")
