"""The `nestseg` command. Commands import their workflows when called, so that help is instant."""

import importlib
import io
import logging
import sys
from typing import Annotated

import typer

from nestseg.cli import commands
from nestseg.cli.console import messages, results
from nestseg.errors import InputError
from nestseg.version import __version__

COMMANDS = (
    "demo", "label", "inspect", "train", "predict", "measure", "evaluate",
    "view", "prune", "export", "compare", "networks",
)  # fmt: skip
TRAIN_EXTRA = {"huggingface_hub", "matplotlib", "onnx", "onnxscript", "torch"}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        results.print(f"nestseg {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Medical image segmentation in minutes. Research software, not a medical device."""


for _name in COMMANDS:
    app.command()(getattr(importlib.import_module(f"{commands.__name__}.{_name}"), _name))


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(record.getMessage(), soft_wrap=True)


def main() -> None:
    """Run a command. Exit with 2 for input that the user must mend, and 1 for a fault of ours."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a narrow code page lacks ×, and many names' letters
            stream.reconfigure(errors="replace")
    logger = logging.getLogger("nestseg")
    logger.handlers = [_ToStandardError()]
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="nestseg")
    except InputError as error:
        messages.print(f"Error: {error}", soft_wrap=True)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if error.name not in TRAIN_EXTRA:
            raise
        messages.print(
            f"Error: this needs {error.name}, which the base install leaves out. Install the `train` extra: "
            'run pip install ".[train]" in a clone of nestseg. Exported models predict without it.',
            soft_wrap=True,
        )
        sys.exit(2)
