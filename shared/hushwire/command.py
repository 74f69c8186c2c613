"""How every hushwire command ends on a mistake: one message, no traceback."""

import logging
from typing import Any

import click

from hushwire.errors import InputError

_EXTRA_OF = {
    **dict.fromkeys(
        ("alembic", "fastapi", "prometheus_client", "scipy", "sqlalchemy", "threadpoolctl", "uvicorn"),
        "fusion",
    ),
    **dict.fromkeys(("fastapi-offline", "plotly"), "fusion"),
    "psycopg": "postgres",
    **dict.fromkeys(("amqtt", "docker", "matplotlib"), "all"),
}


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
                f"In the hushwire folder, run: pip install '.[{extra}]'"
            ) from error


def log_to_stderr() -> None:
    """Log hushwire's own progress, and only warnings from libraries."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("hushwire", "hushwire_agent", "hushwire_fusion"):
        logging.getLogger(package).setLevel(logging.INFO)
