"""The server's log: one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

_LOGGER = logging.getLogger("pointmorph.server")


def log(event: str, level: int = logging.INFO, error: BaseException | None = None, /, **fields: Any) -> None:
    _LOGGER.log(level, event, exc_info=error, extra={"fields": fields})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "event": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_as_json() -> None:
    """Sends this process's logs and warnings to standard error, unless the program has set up logging itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    _LOGGER.setLevel(_LOGGER.level or logging.INFO)
