"""Prints a query's rows, as the sqlite3 command does: python query.py DATABASE SQL"""

import sqlite3
import sys

for row in sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchall():
    print(*row, sep="|")
