"""SQL on an agent's behalf. A transaction takes effect once, wherever a crash cuts it.

- Before the commit, the database rolls it back. Its recorded statements are run again, and if they
  give the recorded results, nobody need know. If not, the agent goes back to where it began. If it
  has done something meanwhile that cannot be taken back, it gets an error instead.
- During the commit, a token journaled just before lets the database say which way it went.
- After the commit, the oplog has the answer.
"""

import asyncio
import re
from functools import partial
from pathlib import Path

from golem.core.authority import Access
from golem.core.operation import Operation
from golem.core.state import AgentState
from golem.host.databases.driver import Disconnected, Driver, Failed
from golem.host.databases.session import Session
from golem.host.operations import Job
from golem.protocol.stores import Committing, Rows, Sql, SqlFailure

_MAX_CONNECTIONS = 32
_MAX_RERUNS = 5
"""A transaction that loses its connection every time, say to a timeout, must end somewhere."""
_UNDECIDED_SECONDS = 0.05
_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f:.]+")
"""Not a socket's path or a list of hosts, both of which libpq would accept."""
_LOST = SqlFailure(
    "OperationalError",
    "The connection was lost in mid-transaction, and the data has changed since. Nothing in the "
    "transaction took effect. Roll back and run it again, or put it in `with golem.atomic():`.",
    is_lost=True,
)
_STRAYED = SqlFailure(
    "ProgrammingError",
    "An earlier run of this golem.atomic() block committed other statements on this connection, "
    "and they stay in effect. This one was not run. Have every run make the same statements, with "
    "what varies as parameters, or move the transaction out of the block.",
)


class _Differs(Exception):
    """A statement that was run again gave another result."""


def _command(text: str) -> "partial[None]":
    return partial(Driver.command, text=text)


class _Step:
    """Carries out one request."""

    def __init__(self, request: Sql, job: Job, session: Session) -> None:
        self._request, self._job, self._session = request, job, session
        self._run = partial(session.run, request)
        transaction = job.agent.state.transactions.get(request.connection)
        is_part = transaction is not None and request.action in ("begin", "execute", "commit")
        self.transaction = transaction if is_part else None
        self._earlier = (
            [s for s in transaction.statements if s.ending] if transaction and is_part else []
        )

    async def perform(self) -> Rows:
        request, session = self._request, self._session
        if self._job.operation.has_strayed and request.action != "rollback":
            raise Failed(_STRAYED)
        if request.action in ("rollback", "close", "open"):
            await self._roll_back()
            if request.action != "rollback":
                await self._run(
                    lambda driver: driver.retire() if request.action == "close" else None
                )
            return Rows()
        if (committed := await self._earlier_commit()) is not None:
            return committed
        if request.action == "alone":
            return await self._alone()
        await self._restore()
        if request.action == "commit":
            return await self._commit(Rows())
        assert session.applied is not None
        session.applied.append(self._job.operation)
        return await self._run(lambda driver: driver.execute(request))

    async def _roll_back(self) -> None:
        if self._session.applied is not None:
            self._session.applied = None
            try:
                await self._run(_command("ROLLBACK"))
            except Disconnected:
                self._session.drop()

    async def _begin(self, isolation: str) -> None:
        await self._roll_back()
        self._session.applied = []
        await self._run(lambda driver: driver.begin(isolation))

    async def _restore(self) -> None:
        """Brings the connection to where the oplog says that it is."""
        applied, earlier = self._session.applied, self._earlier
        if (
            applied is not None
            and len(applied) == len(earlier)
            and applied[-1:] == earlier[-1:]
            and earlier
        ):
            return
        first = earlier[0].request if earlier else self._request
        assert isinstance(first, Sql)
        await self._begin(first.isolation)
        for statement in earlier:
            *_, recorded = await self._job.replies_to(statement)
            if not _is_same(await self._repeat(statement), recorded):
                await self._roll_back()
                raise _Differs
        self._session.applied = list(earlier)

    async def _repeat(self, statement: Operation) -> Rows | SqlFailure:
        assert isinstance(statement.request, Sql)
        try:
            return await self._run(partial(Driver.execute, request=statement.request))
        except Disconnected:
            raise
        except Failed as failed:
            return failed.failure

    async def _alone(self) -> Rows:
        request = self._request
        execute = partial(Driver.execute, request=request)
        failure = None
        if not await self._run(lambda driver: driver.needs_no_transaction(request.text, None)):
            await self._begin(request.isolation)
            try:
                result = await self._run(execute)
            except Disconnected:
                raise
            except Failed as failed:
                await self._roll_back()
                failure = failed.failure
                if not await self._run(
                    lambda driver: driver.needs_no_transaction(request.text, failure)
                ):
                    raise
            else:
                return await self._commit(result)
        await self._roll_back()
        return await self._run(execute)

    async def _commit(self, result: Rows) -> Rows:
        texts = [
            s.text
            for s in (*(o.request for o in self._earlier), self._request)
            if isinstance(s, Sql) and s.text
        ]
        try:
            if token := await self._run(lambda driver: driver.prepare_commit(texts)):
                self._job.answer(Committing(token, result), last=False)
                await self._job.agent.journal.store.synced()
            await self._run(_command("COMMIT"))
            self._session.applied = None
        finally:
            await self._roll_back()
        return result

    async def _earlier_commit(self) -> Rows | None:
        marks = [
            reply for reply in await self._job.earlier_replies() if isinstance(reply, Committing)
        ]
        if not marks:
            return None
        await self._roll_back()
        while (
            outcome := await self._run(lambda driver: driver.was_committed(marks[-1].token))
        ) is None:
            await asyncio.sleep(_UNDECIDED_SECONDS)
        return marks[-1].result if outcome else None


def _is_same(result: Rows | SqlFailure, recorded: object) -> bool:
    if isinstance(result, SqlFailure) and isinstance(recorded, SqlFailure):
        return (result.category, result.code) == (recorded.category, recorded.code)
    return result == recorded


class SqlEffect:
    def __init__(self, ca_file: Path | None) -> None:
        self._ca_file = ca_file
        self._sessions: dict[object, dict[int, Session]] = {}

    def _session(self, request: Sql, job: Job) -> Session:
        database = request.database
        if not _HOST.fullmatch(database.host) or not (database.user and database.name):
            raise Failed(
                SqlFailure("InterfaceError", "A database's URL needs a user, a host and a name.")
            )
        if not job.agent.authorize(
            Access("rdbms", "query", f"{database.host}:{database.port}/{database.name}")
        ):
            raise Failed(
                SqlFailure("OperationalError", "No card lets this agent use that database.")
            )
        if job.agent not in self._sessions:
            self._sessions[job.agent] = {}
            job.agent.resources.callback(self._drop_all, job.agent)
            job.agent.after_rewind = partial(self._drop_hidden, job.agent, job.agent.state)
        sessions = self._sessions[job.agent]
        if request.connection not in sessions:
            if len(sessions) >= _MAX_CONNECTIONS:
                raise Failed(
                    SqlFailure(
                        "OperationalError",
                        f"An agent may have {_MAX_CONNECTIONS} connections open. Close some.",
                    )
                )
            name = job.key_for(f"connection/{request.connection}")
            sessions[request.connection] = Session(name, self._ca_file)
        return sessions[request.connection]

    def _drop_hidden(self, agent: object, state: AgentState) -> None:
        """A transaction that has been taken back must not hold locks against the rerun."""
        for number, session in self._sessions.get(agent, {}).items():
            transaction = state.transactions.get(number)
            if session.applied and session.applied != (transaction and transaction.statements):
                session.drop()

    def _drop_all(self, agent: object) -> None:
        for session in self._sessions.pop(agent).values():
            session.drop()

    async def perform(self, request: Sql, job: Job) -> None:
        try:
            session = self._session(request, job)
        except Failed as failed:
            return job.answer(failed.failure, last=True)
        async with session.one_at_a_time:
            try:
                reply = await self._until_settled(request, job, session)
            except BaseException:
                session.drop()
                raise
            if request.action == "close" or (
                request.action == "open" and not isinstance(reply, Rows)
            ):
                session.drop()
                self._sessions.get(job.agent, {}).pop(request.connection, None)
            session.rest()
        return job.answer(reply, last=True) if reply else None

    async def _until_settled(
        self, request: Sql, job: Job, session: Session
    ) -> Rows | SqlFailure | None:
        database = request.database
        context = {
            "verb": request.action,
            "error-type": "transient",
            "db-type": database.dialect,
            "noun-uri": f"{database.dialect}://{database.host}:{database.port}/{database.name}",
            "uri-scheme": database.dialect,
            "uri-host": database.host,
            "uri-port": database.port,
            "uri-path": f"/{database.name}",
        }
        while job.is_open:
            step = _Step(request, job, session)
            try:
                return await step.perform()
            except _Differs:
                cut = step.transaction
                if not (cut and cut.checkpoint) or cut.reruns >= _MAX_RERUNS:
                    return _LOST
                job.agent.rewind(cut.checkpoint, "A transaction was cut off, and runs again.")
                return None
            except Disconnected as lost:
                session.drop()
                if request.action == "close":
                    return Rows()
                if await job.retry(lost.failure.message, context):
                    continue
                if not job.is_open or not job.operation.answers:
                    return SqlFailure(
                        "OperationalError", lost.failure.message, lost.failure.code, is_lost=True
                    )
                # Only the database knows whether it committed, and a guess could be wrong.
                job.agent.logbook.note_once(
                    f"Waiting for the database, to learn how a commit went. {lost}"
                )
                await asyncio.sleep(1)
            except Failed as failed:
                return failed.failure
        return None
