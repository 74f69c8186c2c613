"""What every hushwire command writes to stderr: its log, and on a mistake one message with no traceback."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from hushwire.errors import InputError

_EXTRA_OF = {
    "alembic": "fusion",
    "fastapi": "fusion",
    "fastapi_offline": "fusion",
    "pcodec": "fusion",
    "plotly": "fusion",
    "prometheus_client": "fusion",
    "sqlalchemy": "fusion",
    "threadpoolctl": "fusion",
    "uvicorn": "fusion",
    "bs4": "files",
    "pandas": "files",
    "python_calamine": "files",
    "psycopg": "postgres",
    "pymodbus": "modbus",
    "gpiod": "gpio",
    "amqtt": "all",
    "docker": "all",
    "matplotlib": "all",
    "scipy": "all",
}

PORT = click.IntRange(1, 65_535)
PERIOD = click.FloatRange(0.01, 86_400)
DEFAULT_PERIOD_S = 10.0
force_option = click.option("--force", is_flag=True, help="Replace files that differ, keeping NAME.old.")
root_option = click.option(
    "--root",
    default="/",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Write under this folder in place of /, make no user and start nothing.",
)


class Commands(click.Group):
    """A command group that reports bad input, system errors and a missing extra in plain words."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            package = (error.name or "").partition(".")[0]
            if package not in _EXTRA_OF:
                raise
            extra = _EXTRA_OF[package]
            raise click.ClickException(
                f"this command needs {package}, which comes with the '{extra}' extra. "
                f"Run: {sys.executable} -m pip install 'hushwire[{extra}]'"
            ) from error


def log_to_stderr() -> None:
    """Log hushwire's own progress, and only warnings from libraries."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("hushwire", "hushwire_agent", "hushwire_fusion"):
        logging.getLogger(package).setLevel(logging.INFO)
