"""Given copies of one run, migrates the first whole, and is killed in each of the others.

The kills are spread from the first SQL statement inside a write transaction to the one after the
last. A run in today's format has no such transaction, and is killed while it is opened and closed.
"""

import os
import signal
import sqlite3
import sys
from functools import partial

import evenhand

connect = sqlite3.connect


def open_for_writing(folder, killed_at=None):
    """Whether each of the writer's statements was inside a transaction."""
    inside = []

    def before_statement(database, sql):
        if len(inside) == killed_at:
            os.kill(os.getpid(), signal.SIGKILL)
        inside.append(database.in_transaction)

    def traced(address, **options):
        database = connect(address, **options)
        if "mode=ro" not in str(address) and folder in str(address):
            database.set_trace_callback(partial(before_statement, database))
        return database

    sqlite3.connect = traced
    evenhand.store_rulings(folder, [])
    return inside


whole, *doomed = sys.argv[1:]
inside = open_for_writing(whole)
writes = [number for number, is_inside in enumerate(inside) if is_inside] or range(len(inside) - 1)
spread = [writes[(len(writes) - 1) * n // (len(doomed) - 2)] for n in range(len(doomed) - 1)]
for folder, statement in zip(doomed, [*spread, writes[-1] + 1], strict=True):
    if (child := os.fork()) == 0:
        open_for_writing(folder, statement)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, statement
