"""Prints docs/commands.md from the commands' own help."""

import click

from crosslens.cli import main

INTRODUCTION = """# Commands

Results go to standard output; progress and messages go to standard error. A mistake gives one line and a non-zero
exit status. `search --json` prints one line for each query, and TREC files percent-encode the spaces in ids.
"""


def reference():
    root = click.Context(main, info_name="crosslens", terminal_width=110, **main.context_settings)
    sections = [
        f"\n## {name}\n\n```\n{command.get_help(click.Context(command, root, name))}\n```\n"
        for name, command in main.commands.items()
    ]
    return INTRODUCTION + "".join(sections)


if __name__ == "__main__":
    print(reference(), end="")
