"""`pager sessions`"""

import argparse
import time

from pager.cli.stores import add_store_options, open_store
from pager.cli.terminal import safe
from pager.session import namespaces, sessions


def configure(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)


def run(options: argparse.Namespace) -> None:
    with open_store(options) as store:
        held = {"session": sessions(store), "namespace": namespaces(store)}
    print(f"{'last used':<19}  {'kind':<9}  name" if any(held.values()) else "The store is empty.")
    for kind, names in held.items():
        for name, used in names.items():
            line = safe(name).replace("\n", r"\n")
            print(f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(used))}  {kind:<9}  {line}")
