"""Running a program that prints credentials."""

import asyncio
import subprocess
from collections.abc import Mapping, Sequence

from kubenear.kube.kubeconfig_entries import Origin


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.data = bytearray()
        self.ended = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.data += data

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


async def output_of(
    command: Sequence[str],
    user: Origin,
    seconds: float | None,
    environment: Mapping[str, str] | None = None,
    interactive: bool = False,
    install_hint: str = "",
) -> bytes:
    """What the program prints. It shares our standard error, so that its prompts and its own errors are seen.

    It gets our standard input only if `interactive`. It is killed when `seconds` pass or the caller is cancelled.
    """
    runs = f"runs {command[0]} for its credentials, which"
    stdin = None if interactive else subprocess.DEVNULL
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Output, *command, stdin=stdin, stdout=subprocess.PIPE, stderr=None, env=environment
        )
    except FileNotFoundError:
        hint = " ".join(install_hint.split())
        raise user.error(f"{runs} is not installed" + (f"; {hint}" if hint else "")) from None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise user.error(f"{runs} cannot be started: {cause}") from None
    try:
        async with asyncio.timeout(seconds):
            await output.ended.wait()
    except TimeoutError:
        raise user.error(f"{runs} did not finish in {seconds} s") from None
    finally:
        process.close()
        await output.ended.wait()
    if status := process.get_returncode():
        raise user.error(f"{runs} failed with exit status {status}")
    return bytes(output.data)
