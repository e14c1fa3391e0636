"""What a reader is told besides the bytes."""

from dataclasses import dataclass

from .errors import TooLargeError

MAX_BYTES = 2**34


@dataclass(frozen=True)
class Request:
    """The format, the caller's choices, and limits.

    Attributes:
        max_bytes: the most that a file may unpack to.
        max_text_bytes: the most text that it may hold, which takes several times its size to parse.
    """

    suffix: str
    columns: tuple[str, ...] | None = None
    dataset: str | None = None
    max_bytes: int = MAX_BYTES
    max_text_bytes: int = MAX_BYTES

    def check_size(self, unpacked: int) -> None:
        if unpacked > self.max_bytes:
            raise TooLargeError(f"it would unpack to {unpacked:,} bytes, and the limit is {self.max_bytes:,}")

    def check_text(self, size: int) -> None:
        if size > self.max_text_bytes:
            raise TooLargeError(
                f"it has {size:,} bytes of text, and the limit is {self.max_text_bytes:,}", is_text=True
            )
