"""`Client`: a served model, called like a local pipeline. It imports no torch."""

import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import quote, unquote

import orjson
import urllib3

from ..engine.seeding import seeds
from . import settings
from .packing import Packed
from .protocol import HEADER_LENGTH, InferReply, header_length, read_tensors, split_body, write_body

_Data = TypeVar("_Data")

_URL = re.compile(r"(https?://[^/?#]+([^?#]*?))(?:/v2/models/([^/]+)(?:/versions/([0-9]+))?(?:/infer)?)?/*")
_KEPT_CONNECTIONS = 64


class ServerError(RuntimeError):
    """The server gave no answer, or refused for another reason than bad input. `status` is None for no answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """A model on a server. It may be shared by threads, inherited by a fork, and pickled.

    Nothing is sent until the first call. Input that the server finds wrong or too large raises ValueError.

    Args:
        url: the server's, such as "http://127.0.0.1:8000", or a model's, which ends in "/v2/models/NAME".
        model: the model's name, unless `url` has it or the server has only one.
        version: by default the newest at the time of each call.
        api_key: by default that in POINTMORPH_API_KEY.
        timeout: the seconds to wait for the server's next byte.
        retries: how often to try again after a 503, a time-out or a broken connection. The seeds stay the same.
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        version: int | None = None,
        api_key: str | None = None,
        timeout: float = 60.0,
        retries: int = 5,
    ) -> None:
        if not (match := _URL.fullmatch(url if "://" in url else f"http://{url}")):
            raise ValueError(f"url must look like http://HOST:PORT, got {url!r}")
        if not timeout > 0 or retries < 0:
            raise ValueError(f"timeout must be positive and retries not negative, got {timeout} and {retries}")
        self.url, self._prefix, named_model, named_version = match.groups()
        self.model = model or (named_model and unquote(named_model))
        self.version = version if version is not None or not named_version else int(named_version)
        self._key, self._timeout, self._retries = api_key or settings.api_key(), timeout, retries
        self._pools: dict[int, urllib3.HTTPConnectionPool] = {}  # by process: a fork must not use its parent's sockets
        self._offered: list[str] | None = None

    def __call__(self, data: _Data, seed: Any = None, *, compact: bool = False) -> _Data:
        """Augments points, [N, 3] or [B, N, 3], or a `Cloud`, and gives back the same kind, as a pipeline does."""
        return self._prepare(Packed(data, compact), seed)()[0]

    def with_extras(self, data: _Data, seed: Any = None) -> tuple[_Data, dict[str, Any]]:
        """A call that also gives the model's per-cloud values by name, such as AugTune's "alpha"."""
        return self._prepare(Packed(data), seed, extras=True)()

    def map(self, batches: Iterable[_Data], seed: Any = None, *, prefetch: int = 4) -> Iterator[_Data]:
        """Augments each of `batches`, in order, with up to `prefetch` requests under way.

        Args:
            seed: an integer, which numbers the clouds of all batches as if they were one; or an iterable with a
                `seed` for each batch; or None.
        """
        if prefetch < 1:
            raise ValueError(f"prefetch must be at least 1, got {prefetch}")
        return self._prefetched(self._prepare_each(batches, seed), prefetch)

    def close(self) -> None:
        """Closes this process's connections. A later call opens new ones."""
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pools": {}}

    def __repr__(self) -> str:
        return f"Client({self.url!r}, {self.model!r})"

    def _prepare_each(self, batches: Iterable[Any], seed: Any) -> Iterator[Callable[[], Any]]:
        if seed is not None and not isinstance(seed, int) and getattr(seed, "ndim", None) != 0:
            for batch, own in zip(batches, itertools.chain(seed, [...]), strict=False):
                if own is ...:
                    raise ValueError("seed has fewer entries than there are batches")
                yield self._prepare(Packed(batch), own)
            return
        done = 0
        for packed in map(Packed, batches):
            yield self._prepare(packed, None if seed is None else seeds(seed, packed.rows, start=done))
            done += packed.rows

    @staticmethod
    def _prefetched(calls: Iterator[Callable[[], Any]], prefetch: int) -> Iterator[Any]:
        pending: deque[Future[Any]] = deque()
        threads = ThreadPoolExecutor(prefetch, thread_name_prefix="pointmorph-client")
        try:
            pending.extend(map(threads.submit, itertools.islice(calls, prefetch)))
            while pending:
                result = pending.popleft().result()[0]
                pending.extend(map(threads.submit, itertools.islice(calls, 1)))
                yield result
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _prepare(self, packed: Packed, seed: Any, extras: bool = False) -> Callable[[], Any]:
        """Draws the seeds and copies the data now, in the caller's thread. What is left may run on another."""
        path = self._model_path()
        fields: dict[str, Any] = {"parameters": {"binary_data_output": True}}
        inputs = packed.inputs(seed)
        wanted = [f"{name}_out" for name in inputs if name != "seed"]
        if packed.wants_index and "index_out" in self._outputs(path):
            wanted.append("index_out")
        if extras:
            wanted += [name for name in self._outputs(path) if not name.endswith("_out")]
        fields["outputs"] = [{"name": name} for name in wanted]
        headers, parts = write_body(fields, "inputs", inputs, lambda _: False)
        text_headers = {name.decode(): value.decode() for name, value in headers}
        return partial(self._infer, packed, f"{path}/infer", b"".join(parts), text_headers)

    def _infer(self, packed: Packed, path: str, body: bytes, headers: dict[str, str]) -> Any:
        response = self._request("POST", path, body, headers)
        length = header_length(response.headers.get(HEADER_LENGTH.decode()))
        reply, rest = split_body(InferReply, response.data, length, len(response.data))
        outputs = read_tensors(reply.outputs, rest)
        return packed.unpacked(outputs), packed.extras(outputs)

    def _model_path(self) -> str:
        if not self.model:
            self._request("GET", "/v2/health/ready")
            index = orjson.loads(self._request("POST", "/v2/repository/index", b'{"ready": true}').data)
            names = sorted({entry["name"] for entry in index})
            if len(names) != 1:
                raise ValueError(f"{self.url} has {len(names)} models, so name one of: {', '.join(names)}")
            self.model = names[0]
        path = f"/v2/models/{quote(self.model, safe='')}"
        return path if self.version is None else f"{path}/versions/{self.version}"

    def _outputs(self, path: str) -> list[str]:
        if self._offered is None:
            self._offered = [output["name"] for output in orjson.loads(self._request("GET", path).data)["outputs"]]
        return self._offered

    def _pool(self) -> urllib3.HTTPConnectionPool:
        if (pool := self._pools.get(pid := os.getpid())) is None:
            retry = urllib3.Retry(
                self._retries,
                redirect=False,
                allowed_methods=None,  # with its seeds in it, a request is safe to repeat
                status_forcelist=[503],
                backoff_factor=0.25,
                backoff_jitter=0.25,
                backoff_max=8,
                raise_on_status=False,
            )
            pool = urllib3.connection_from_url(
                self.url, maxsize=_KEPT_CONNECTIONS, retries=retry, timeout=self._timeout
            )
            self._pools = {pid: pool}
        return pool

    def _request(
        self, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> urllib3.BaseHTTPResponse:
        headers = (headers or {}) | ({"authorization": f"Bearer {self._key}"} if self._key else {})
        try:
            response = self._pool().urlopen(
                method, self._prefix + path, body, headers, redirect=False, assert_same_host=False
            )
        except urllib3.exceptions.HTTPError as error:
            raise ServerError(f"{self.url} did not answer: {getattr(error, 'reason', error)}") from error
        if response.status == 200:
            return response
        try:
            message = str(orjson.loads(response.data)["error"])
        except (ValueError, TypeError, KeyError):  # from a proxy, say
            message = response.data[:200].decode(errors="replace")
        if response.status in (400, 413):
            raise ValueError(message)
        raise ServerError(f"{self.url} answered {response.status}: {message}", response.status)
