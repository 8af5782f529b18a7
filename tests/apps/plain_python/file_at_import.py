"""A fork would share this module's database between agents."""

import sqlite3

from case import Case

import golem

DB = sqlite3.connect("/workspace/names.db", isolation_level=None)
DB.execute("create table names (name)")


@golem.agent
class FileAtImport(Case):
    def sign(self):
        DB.execute("insert into names values (?)", [self.name])
        return [name for (name,) in DB.execute("select name from names")]
