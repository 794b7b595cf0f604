"""The `lsq` command. Commands import the library lazily, so `--help` loads no large package."""

import argparse
import gc
from collections.abc import Sequence

from derive.cli import check, code, derive, fit
from derive.cli import list as list_command
from derive.cli.flags import format_flags
from derive.cli.output import configure_streams, flush_streams, print_diagnostic
from derive.errors import ProblemError
lazy from numeric.errors import FitError

COMMANDS = {"list": list_command, "derive": derive, "code": code, "check": check, "fit": fit}
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


def run_as_process() -> int:
    """Run `main` as the console entry point."""
    # Imports create many long-lived objects, which the collector would scan repeatedly.
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        flush_streams()
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    configure_streams()
    arguments = _build_parser().parse_args(argv)
    try:
        return int(arguments.run_command(arguments))
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except FitError as error:
        message = error.format_message(format_flags)
    except (ProblemError, OSError) as error:
        message = str(error)
    except MemoryError as error:
        message = f"Out of memory. {error}".rstrip() + "\nUse fewer rows, columns or terms."
    print_diagnostic(message)
    return EXIT_ERROR


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lsq", description="Derive, generate, verify and run least-squares fits."
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.set_defaults(run_command=module.run_command)
    return parser
