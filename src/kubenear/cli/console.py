"""Standard output for results; standard error for progress, warnings and errors."""

import atexit
import errno
import gc
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Protocol, TypeVar

from kubenear.model.diagnostic import Diagnostic, InputError, KubenearError
from kubenear.report.json import to_json
from kubenear.report.layout import safe
from kubenear.results.placement import Progress


class Result(Protocol):
    @property
    def warnings(self) -> tuple[Diagnostic, ...]: ...

    @property
    def ok(self) -> bool: ...


R = TypeVar("R", bound=Result)

_MOST_FINDINGS = 20
_BAR_DELAY_SECONDS = 0.5


def answer(
    ask: Callable[[Progress | None], R],
    text: Callable[[R, int, bool], str] | None,
    output: str,
    everything: bool,
    page: Callable[[R], bytes] | None = None,
) -> NoReturn:
    """Run a question, print its result and exit with its status.

    `text` words the result for `-o text`, given the width and `everything`. `page` renders HTML or SARIF.
    With neither, the result is printed as JSON.
    """
    # The input is millions of small objects that all stay alive, and the default pace scans them over and over.
    gc.set_threshold(200_000, 50, 1000)
    atexit.register(gc.freeze)  # Nor is it worth finding and freeing them one by one as the process ends.
    with failures(everything), progress_bar() as progress:
        result = ask(progress)
    show_findings(result.warnings, everything)
    if text is None or output != "text":
        write_results({"-": page(result) if page else to_json(result)})
    else:
        width = min(shutil.get_terminal_size((100, 24)).columns, 120)
        lines = f"{text(result, max(width, 40), everything)}\n"
        encoding = sys.stdout.encoding if sys.stdout else "utf-8"
        write_results({"-": lines.encode(encoding, "backslashreplace")})
    sys.exit(0 if result.ok else 1)


def write_results(results: dict[str, bytes]) -> None:
    """Write each result to its file, or for `-` to standard output. Exits with status 2 if one cannot be written.

    Regular files are first written under temporary names, so none is replaced unless all can be written.
    """
    temporaries: dict[Path, Path] = {}
    file = "-"
    try:
        # Standard output comes last, since what is printed cannot be taken back.
        for file in sorted(results, key=lambda each: each == "-"):
            if file == "-":
                _print(results[file])
            else:
                _stage(Path(file), results[file], temporaries)
        for path, temporary in temporaries.items():
            temporary.replace(path)
    except OSError as error:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()
        if file == "-" and sys.stdout:
            # Otherwise Python would fail again when it flushes standard output at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError) and not temporaries:
            return  # A reader such as `head` has had enough.
        place = None if file == "-" else file
        show_findings([Diagnostic("error", f"cannot write the result: {error.strerror}", place)])
        sys.exit(2)


def _print(data: bytes) -> None:
    """Python sets a standard stream to None if the process was started with it closed."""
    if sys.stdout is None:
        raise OSError(errno.EBADF, "standard output is closed")
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def _stage(path: Path, data: bytes, temporaries: dict[Path, Path]) -> None:
    """Write beside the file, and record that in `temporaries`. A device or a pipe is written directly."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)
        return
    path = path.resolve()
    temporaries[path] = path.with_name(f".{path.name}.{os.getpid()}")
    temporaries[path].write_bytes(data)
    if path.exists():
        shutil.copymode(path, temporaries[path])


@contextmanager
def failures(everything: bool = False) -> Iterator[None]:
    """Turn "could not run" into a message and exit status 2."""
    try:
        yield
    except KubenearError as error:
        findings = error.diagnostics if isinstance(error, InputError) else [Diagnostic("error", str(error))]
        show_findings(findings, everything)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def show_findings(findings: Sequence[Diagnostic], everything: bool = False) -> None:
    """Errors come last, next to the prompt."""
    if sys.stderr is None:
        return  # It is closed, and `print` would put the findings among the results.
    for severity in ("note", "warning", "error"):
        found = [each for each in findings if each.severity == severity]
        shown = found if everything else found[:_MOST_FINDINGS]
        for each in shown:
            print(f"{severity}: {safe(str(each))}", file=sys.stderr)
        if len(shown) < len(found):
            print(f"{severity}: and {len(found) - len(shown):,} more; see --all", file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A bar on a terminal, once the work has proved long."""
    started = time.monotonic()
    bar: Any = None

    def advance(description: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - started > _BAR_DELAY_SECONDS:
            from rich import progress
            from rich.console import Console

            columns = (
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
            )
            bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.start()
        if bar is not None:
            if not bar.tasks or bar.tasks[0].description != safe(description):
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(safe(description), total=total or None)
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance if sys.stderr and sys.stderr.isatty() else None
    finally:
        if bar is not None:
            bar.stop()
