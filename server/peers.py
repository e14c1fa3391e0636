"""Lets a worker call the others, so that any of them can load a model in all, or report the counts of all."""

import asyncio
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from .replies import Refusal

Handler = Callable[..., Awaitable[Any]]


class Team(NamedTuple):
    """A worker's place among its peers. Their sockets lie in a folder that only the server's user can enter."""

    folder: Path
    size: int
    number: int

    def socket(self, number: int) -> str:
        return str(self.folder / str(number))


class Peers:
    """Calls `handlers`, by name, in this process and in the rest of its team, if it has one."""

    def __init__(self, team: Team | None, handlers: dict[str, Handler]) -> None:
        self._team, self._handlers = team, handlers

    async def everywhere(self, name: str, *args: Any) -> list[Any]:
        """The result from each worker that is up; one that is being restarted catches up by itself."""
        team = self._team
        others = [] if team is None else [team.socket(number) for number in range(team.size) if number != team.number]
        calls = [self._call_here(name, args), *(self._call_there(path, name, args) for path in others)]
        results = [result for answer in await asyncio.gather(*calls) for result in answer]
        for result in results:
            if isinstance(result, Refusal):
                raise result
        return results

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        if self._team is None:
            yield
            return
        with closing(await asyncio.start_unix_server(self._answer, self._team.socket(self._team.number))):
            yield

    async def _call_here(self, name: str, args: tuple[Any, ...]) -> list[Any]:
        try:
            return [await self._handlers[name](*args)]
        except Refusal as refusal:
            return [refusal]

    async def _call_there(self, path: str, name: str, args: tuple[Any, ...]) -> list[Any]:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            reader, writer = await asyncio.open_unix_connection(path)
            with closing(writer):
                writer.write(pickle.dumps((name, args)))
                writer.write_eof()
                return pickle.loads(await reader.read())
        return []

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError):
            writer.write(pickle.dumps(await self._call_here(*pickle.loads(await reader.read()))))
            await writer.drain()
