"""`pager forget`"""

import argparse

from pager.cli.stores import add_store_options, open_store
from pager.errors import InputError
from pager.session import facts_scope, namespaces, session_scope, sessions


def configure(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("session", nargs="?", help="a session: its pages, windows, summaries, trace and private facts")
    target.add_argument("--namespace", help="a shared namespace of facts")
    add_store_options(parser)


def run(options: argparse.Namespace) -> None:
    with open_store(options) as store:
        if (name := options.namespace) is not None:
            kind, known, scopes = "namespace", namespaces(store), [facts_scope(namespace=name)]
        else:
            name = options.session
            kind, known, scopes = "session", sessions(store), [session_scope(name), facts_scope(session=name)]
        if name not in known:
            raise InputError(f"the store has no {kind} {name!r}; `pager sessions` lists what it holds")
        store.forget(scopes)
    print(f"Erased the {kind} {name!r}.")
