"""Agents that keep money in a shared SQL database, through SQLAlchemy."""

import urllib.request

import sqlalchemy
from scripting import Script
from sqlalchemy import orm

import golem


class Base(orm.DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    name: orm.Mapped[str] = orm.mapped_column(sqlalchemy.String(40), primary_key=True)
    balance: orm.Mapped[int]


class Transfer(Base):
    __tablename__ = "transfers"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    reference: orm.Mapped[str] = orm.mapped_column(sqlalchemy.String(40))


def post(url):
    return urllib.request.urlopen(url, b"").status


@golem.agent
class Clerk(Script):
    def __init__(self, name: str, url: str) -> None:
        self.engine = sqlalchemy.create_engine(url.replace("://", "+golem://"))
        super().__init__({**globals(), "url": url, "engine": self.engine, "self": self})

    def open_accounts(self) -> None:
        Base.metadata.create_all(self.engine)
        with orm.Session(self.engine) as session, session.begin():
            session.add_all([Account(name="a", balance=1000), Account(name="b", balance=0)])

    def transfer(self, reference: str) -> int:
        with orm.Session(self.engine) as session, session.begin():
            session.get(Account, "a", with_for_update=True).balance -= 10
            session.add(transfer := Transfer(reference=reference))
            session.get(Account, "b", with_for_update=True).balance += 10
            session.flush()
            return transfer.id
