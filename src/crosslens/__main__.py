"""`python -m crosslens`."""

from crosslens.cli import main

main(prog_name="crosslens")
