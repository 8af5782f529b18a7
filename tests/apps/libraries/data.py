"""Libraries with native code."""

import datetime
import hashlib
import io
import time
import uuid
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sqlalchemy
import uuid_utils
from case import Case
from sqlalchemy import orm

import golem

UNSEEDED, SEEDED = np.random.default_rng(), np.random.default_rng(7)
UNSEEDED_LEGACY, SEEDED_LEGACY = np.random.RandomState(), np.random.RandomState(7)
DRAWN_AT_IMPORT = np.random.rand(), uuid_utils.uuid4(), uuid_utils.uuid7()


class Base(orm.DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "authors"
    id: orm.Mapped[uuid.UUID] = orm.mapped_column(primary_key=True, default=uuid.uuid4)
    joined: orm.Mapped[datetime.datetime] = orm.mapped_column(default=datetime.datetime.now)
    notes: orm.Mapped[set["Note"]] = orm.relationship()


class Note(Base):
    __tablename__ = "notes"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    author: orm.Mapped[uuid.UUID] = orm.mapped_column(sqlalchemy.ForeignKey("authors.id"))
    written: orm.Mapped[float] = orm.mapped_column(default=time.time)
    text: orm.Mapped[str]


@golem.agent
class Data(Case):
    def unseeded(self):
        return {
            "global state": np.random.rand(),
            "new generator": np.random.default_rng().random(),
            "module-level generator": UNSEEDED.random(),
            "spawned generator": UNSEEDED.spawn(1)[0].random(),
            "module-level legacy generator": UNSEEDED_LEGACY.rand(),
            "native uuid4": str(uuid_utils.uuid4()),
            "random end of a native uuid7": str(uuid_utils.uuid7())[-12:],
        }

    def seeded(self):
        return [
            SEEDED.random() == np.random.default_rng(7).random(),
            SEEDED_LEGACY.rand() == np.random.RandomState(7).rand(),
        ]

    def native_time(self):
        time.sleep(0.01)
        return uuid_utils.uuid7().timestamp / 1000, pd.Timestamp.now("UTC").timestamp()

    def table(self):
        frame = pd.DataFrame({"shop": list("abab"), "sales": [1, 2, 3, 4]})
        frame.sample(frac=1).to_csv("/workspace/sales.csv.gz")
        frame = pd.read_csv("/workspace/sales.csv.gz")
        totals = frame.groupby("shop")["sales"].sum().to_dict()
        solution = np.linalg.solve(np.eye(200) * 2, np.ones(200)).sum()
        return totals, solution, Path("/workspace/sales.csv.gz").read_bytes().hex()

    def plot(self):
        figure, axes = plt.subplots()
        axes.plot(np.random.rand(20))
        axes.set_title(self._ask("title"))
        pictures = {}
        for kind in "png", "svg", "pdf":
            figure.savefig(buffer := io.BytesIO(), format=kind)
            data = buffer.getvalue()
            pictures[kind] = data[:4].decode("latin-1"), hashlib.sha256(data).hexdigest()
        plt.close(figure)
        return pictures

    def add_author(self, first_note: int):
        engine = sqlalchemy.create_engine("sqlite:////workspace/notes.db")
        Base.metadata.create_all(engine)
        with orm.Session(engine) as session:
            texts = [self._ask(number) for number in range(first_note, first_note + 4)]
            session.add(Author(notes={Note(text=text) for text in texts}))
            session.commit()
            return [
                (author.id, author.joined, [(n.text, n.id, n.written) for n in author.notes])
                for author in session.scalars(sqlalchemy.select(Author))
            ]
