"""The `crosslens` command. Modules here import the library only once a command runs."""

import click

from crosslens.cli import benchmarking, collecting, learning, scoring, searching, serving, teaching, visitors
from crosslens.cli.shared import Commands, suit_the_machine


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="crosslens")
def main() -> None:
    """Search images and their text in both directions."""
    suit_the_machine()


for _module in (collecting, searching, teaching, learning, visitors):
    for _command in _module.COMMANDS:
        main.add_command(_command)
main.add_command(benchmarking.benchmark)
main.add_command(scoring.score)
main.add_command(serving.serve)
