import glob
import os
import shutil
import sqlite3
import time
import zipfile
from pathlib import Path

from case import Case

import golem


@golem.agent
class Files(Case):
    def times(self):
        old, new = Path("/workspace/old"), Path("/workspace/new")
        before = time.time()
        old.write_text("1")
        time.sleep(0.01)
        new.write_text("2")
        return before, old.stat().st_mtime, new.stat().st_mtime, time.time()

    def listings(self, names: list[str]):
        os.chdir("/workspace")
        for name in names:
            Path(name).write_text(name)
        return [
            os.listdir(),
            [entry.name for entry in os.scandir()],
            glob.glob("*"),
            [path.name for path in Path().iterdir()],
            [path.name for path in Path().rglob("*")],
            next(os.walk("."))[2],
        ]

    def inodes(self):
        return [(entry.inode(), os.stat(entry).st_ino) for entry in os.scandir("/workspace")]

    def hard_links(self):
        os.chdir("/workspace")
        os.mkdir("old")
        with open("draft", "w") as file:
            os.link("draft", "old/first")
            os.link("draft", "second")
            os.rename("second", "draft")  # Both name one file, so this does nothing.
            counts = [os.stat("second").st_nlink]
            os.rename("old", "new")
            os.remove("draft")
            file.write("shared")
            file.flush()
            Path("other").write_text("other")
            texts = [Path("second").read_text()]
            os.replace("other", "second")
            shutil.disk_usage("/")
            counts.append(os.fstat(file.fileno()).st_nlink)
        try:
            os.link("new/first", "second")
        except FileExistsError:
            texts += [Path("new/first").read_text(), Path("second").read_text()]
        shutil.rmtree("new")
        return counts, texts, os.listdir()

    def archive(self):
        shutil.copytree("/workspace", "/tmp/copy")
        path = shutil.make_archive("/tmp/archive", "zip", "/tmp/copy")
        shutil.rmtree("/tmp/copy")
        return zipfile.ZipFile(path).namelist(), Path(path).read_bytes().hex()

    def add_row(self):
        with sqlite3.connect("/workspace/notes.db") as db:
            db.execute("pragma journal_mode = wal")
            db.execute("create table if not exists notes (word, draw, at)")
            (count,) = db.execute("select count(*) from notes").fetchone()
            row = "?, random(), strftime('%s', 'now')"
            db.execute(f"insert into notes values ({row})", [self._ask(count)])
            return db.execute("select * from notes").fetchall()

    def machine(self):
        refused = False
        try:
            os.remove(__file__)
        except PermissionError:
            refused = True
        return refused, os.getcwd(), os.getpid(), os.cpu_count(), tuple(os.stat("/tmp"))
