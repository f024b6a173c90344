"""Prints the effects of sqlite_sink.py: a line for each row."""

import os
import sqlite3

database = sqlite3.connect(os.path.join(os.environ["LOWMARK_SCRATCH"], "orders.db"))
for row in database.execute("select * from orders"):
    print(*row)
