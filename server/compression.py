"""gzip and deflate, in both directions."""

import zlib

from .replies import Buffer, Refusal, Reply

_WINDOW_BITS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}


def request_coding(header: bytes | None) -> bytes | None:
    """The coding that a Content-Encoding header names, if any."""
    if header is None or (coding := header.lower()) == b"identity":
        return None
    if coding not in _WINDOW_BITS:
        raise Refusal(415, f"Content-Encoding must be gzip, deflate or identity, got {header.decode('latin-1')!r}")
    return coding


def reply_coding(header: bytes | None) -> bytes | None:
    """The coding that an Accept-Encoding header asks for, by naming only that one.

    Most clients list several by habit, and compressing coordinates takes far longer than augmenting them.
    """
    return header if header in _WINDOW_BITS else None


def decompressed(body: Buffer, coding: bytes, limit: int) -> bytes:
    """Stops, and refuses, as soon as there are more than `limit` bytes."""
    stream = zlib.decompressobj(_WINDOW_BITS[coding])
    try:
        data = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise ValueError(f"the body is not valid {coding.decode()}: {error}") from None
    if len(data) > limit:
        raise Refusal(413, f"the body decompresses to more than the limit of {limit:,} bytes (set by --max-body-mib)")
    if not stream.eof or stream.unused_data:
        raise ValueError(f"the body is not one whole {coding.decode()} stream")
    return data


def compressed(reply: Reply, coding: bytes) -> Reply:
    stream = zlib.compressobj(1, wbits=_WINDOW_BITS[coding])
    return Reply([*reply.headers, (b"content-encoding", coding)], [*map(stream.compress, reply.parts), stream.flush()])
