"""The command line. Each command is a module with `configure(parser)` and `run(args)`.

A module's docstring is its help. Only the chosen module is imported, and it imports its
libraries inside `run`, so that help and small commands start at once.
"""

import argparse
import importlib
import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opjoule import __version__
from opjoule.common.errors import OpjouleError

COMMANDS = {
    "init": "start a study outside the checkout",
    "upgrade": "bring a study that init made up to this version",
    "profile": "count the work in .tflite files",
    "predict": "energy and latency of unmeasured models",
    "compare": "choose between models, by energy, memory, accuracy and battery life",
    "boards": "list the boards whose published energy ships with opjoule",
    "fit": "save a cost model from your own measurements",
    "doctor": "check a rig and say how to mend it",
    "zero": "measure a meter's electrical zero",
    "measure": "run or resume a campaign on a rig",
    "share": "hand a finished campaign to DVC",
    "track": "bring MLflow up to date",
    "integrate": "energy from another meter's export",
    "analyze": "the study's analysis and report, for campaigns or a table",
    "firmware": "copy out the sources of the ESP32-S3's and the Nano's firmware",
    "train": "train the corpus ahead of dvc repro, here or on a cluster",
    "stage": "one stage of the pipeline, as dvc repro calls it",
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may have no µ
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        with _logs_on_stderr():
            if args.command not in ("init", "upgrade"):
                from opjoule.study.given import warn_if_source_differs

                warn_if_source_differs()
            return args.run(args) or 0
    except OpjouleError as error:
        print(f"error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        advice = 'This command needs the study\'s packages: `pip install ".[study]"`'
        print(f"error: {error}. {advice}.", file=sys.stderr)
    except BrokenPipeError:
        pass  # the reader, such as `head`, has all that it wants
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        print(f"error: {error.strerror or error}{place}", file=sys.stderr)
    except BaseException as error:
        if not _interrupted(error):
            raise
        print("Interrupted. Finished work is kept.", file=sys.stderr)
        return 130
    return 1


def _interrupted(error: BaseException | None) -> bool:
    """A library that is still loading turns Ctrl-C into an error of its own."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(label + record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def _logs_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("opjoule"), _Terminal()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # TensorFlow gives the root logger a handler of its own
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="opjoule",
        description="Find out when the MAC count of an edge model lies about its energy.",
        epilog="Example:\n  opjoule profile small.tflite large.tflite",
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"opjoule {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=layout)
        if name in argv[:1]:
            module = importlib.import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.configure(command)
    return parser.parse_args(argv or ["--help"])
