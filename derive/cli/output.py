"""The command's output: standard streams, files and the progress display."""

import io
import os
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from rich.console import Console
lazy from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

PROGRESS_DELAY_SECONDS = 1.0


def configure_streams() -> None:
    """Make every character printable, and replace a closed stdin or stderr with the null device."""
    sys.stdin = sys.stdin or Path(os.devnull).open()  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w", errors="replace")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.closed:
        # A terminal keeps its own encoding. Redirected output is UTF-8, as files are.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def flush_streams() -> None:
    """Discard output that cannot be written, or the interpreter reports it again at exit."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_diagnostic(message: str) -> None:
    with suppress(OSError):  # A failure of stderr cannot be reported anywhere.
        print(message, file=sys.stderr)


def write_output(content: str | bytes, path: str | None = None, inputs: Iterable[str] = ()) -> None:
    """Write `content` to `path`, or to standard output if there is no `path`."""
    if path is not None:
        validate_output_path(path, inputs)
        # A file name that is not UTF-8 reaches the text as lone surrogates.
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        _write_atomically(Path(path), data)
    elif sys.stdout is None or sys.stdout.closed:
        raise OSError("Cannot print the result: standard output is closed.")
    else:
        with suppress(BrokenPipeError):  # A reader such as `head` may exit early.
            print(content, end="", flush=True)


def validate_output_path(path: str, inputs: Iterable[str]) -> None:
    target = Path(path)
    sources = (Path("/dev/stdin" if name == "-" else name).expanduser() for name in inputs)
    if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
        raise FileExistsError(f"{path} is an input. Choose another name for the output.")
    if target.is_dir() or not target.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path!r}. Name a file in an existing directory.")


def _write_atomically(target: Path, data: bytes) -> None:
    if target.exists() and not target.is_file():
        target.write_bytes(data)  # A pipe or a device cannot be replaced by a rename.
        return
    target = target.resolve()
    temporary = target.with_name(f".lsq.{os.getpid()}.part")
    try:
        temporary.write_bytes(data)
        if target.exists():
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def show_progress(description: str) -> Iterator[None]:
    """Show a spinner on a terminal after `PROGRESS_DELAY_SECONDS`. Do not print in the block."""
    if not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()
    thread = threading.Thread(target=_run_spinner, args=(description, finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _run_spinner(description: str, finished: threading.Event) -> None:
    if finished.wait(PROGRESS_DELAY_SECONDS):
        return
    label = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn("line"), label, TimeElapsedColumn()  # "line" is ASCII.
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        progress.add_task(description, total=None)
        finished.wait()
