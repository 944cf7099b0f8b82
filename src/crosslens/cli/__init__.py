"""The `crosslens` command. Modules here import the library only once a command runs."""

import click

from crosslens.cli import benchmarking, collecting, learning, searching, serving
from crosslens.cli.shared import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="crosslens")
def main() -> None:
    """Search images and their text in both directions."""


for _command in (*collecting.COMMANDS, *searching.COMMANDS, *learning.COMMANDS, benchmarking.benchmark, serving.serve):
    main.add_command(_command)
