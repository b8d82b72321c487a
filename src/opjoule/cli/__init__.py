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
from opjoule.common.manual import page

_GROUPS = {
    "choose a model, with no board at hand": {
        "compare": "which model to take, on which board, and whether it keeps a budget",
        "predict": "cycles, latency and energy of a model on a board, layer by layer",
        "profile": "count a model's MACs and bytes",
        "boards": "list the boards that opjoule can estimate",
        "fit": "calibrate a board, or learn a cost model, from your own measurements",
    },
    "measure": {
        "measure": "run or resume a campaign on a rig",
        "doctor": "check a rig and say how to mend it",
        "zero": "measure a meter's electrical zero",
        "firmware": "copy out the sources of the ESP32-S3's and the Nano's firmware",
        "integrate": "energy from another meter's export",
    },
    "run a study": {
        "init": "start a study of your own",
        "analyze": "the study's analysis and report, for campaigns or a table",
        "share": "hand a finished campaign to DVC",
        "track": "bring MLflow up to date, and open its UI",
        "train": "train the corpus ahead of dvc repro, here or on a cluster",
        "upgrade": "bring a study that init made up to this version",
        "stage": "one stage of the pipeline, as dvc repro calls it",
    },
}
COMMANDS = [name for group in _GROUPS.values() for name in group]


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may have no µ
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        with _logs_on_stderr():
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
        usage="%(prog)s COMMAND [--help] ...",
        description="Find out when the MAC count of an edge model lies about its energy.",
        epilog=_overview(),
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"opjoule {__version__}")
    commands = parser.add_subparsers(
        prog="opjoule", dest="command", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    for name in COMMANDS:
        command = commands.add_parser(name, formatter_class=layout)
        if name in argv[:1]:
            module = importlib.import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.configure(command)
    return parser.parse_args(argv or ["--help"])


def _overview() -> str:
    groups = [
        "\n".join([f"{title}:", *(f"  {name:<11}{summary}" for name, summary in group.items())])
        for title, group in _GROUPS.items()
    ]
    example = "Example:\n  opjoule compare small.tflite large.tflite --board esp32s3"
    return "\n\n".join([*groups, example, f"The manual starts at {page('choose')}"])
