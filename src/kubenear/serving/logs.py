"""The log: one line for each record, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime

from kubenear.report.layout import safe

FIELDS = ("event", "pod", "node", "group", "distance", "matrix", "victim", "broken_group", "verdict")
"""The names that a record's `extra` may have."""


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return safe(super().formatMessage(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        for name in FIELDS:
            if record.__dict__.get(name) is not None:
                line[name] = record.__dict__[name]
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(form: str) -> None:
    # Finding each record's caller, thread and process is most of what a line costs.
    logging._srcfile, logging.logThreads, logging.logProcesses, logging.logMultiprocessing = None, False, False, False
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form == "json" else _Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
