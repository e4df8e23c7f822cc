"""`pager report`: stored sessions as one HTML file."""

import argparse

from pager.cli.reading import add_reading_options, open_sessions
from pager.cli.terminal import one_line
from pager.report import write_report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sessions", nargs="*", metavar="SESSION", help="shown side by side (default: the latest)")
    parser.add_argument("-o", "--output", default="report.html", metavar="HTML", help="default: report.html")
    add_reading_options(parser)


def run(options: argparse.Namespace) -> None:
    with open_sessions(options, options.sessions) as pagers:
        write_report({pager.session: pager for pager in pagers}, options.output)
        print(one_line(f"Wrote {options.output}, of {', '.join(pager.session for pager in pagers)}"))
