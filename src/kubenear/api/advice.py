"""`explain -A`. It raises as `plan` does."""

from typing import Unpack

from kubenear.advice.backlog import backlog_of
from kubenear.api.loading import Files, Keywords, finished, load_context
from kubenear.model.identity import GroupKind
from kubenear.results.placement import Backlog


def _nothing(_kind: GroupKind, _value: object) -> bool:
    return False


def backlog(files: Files = (), **keywords: Unpack[Keywords]) -> Backlog:
    gathered, context = load_context(files, keywords, _nothing)
    return finished(backlog_of(context, keywords.get("progress")), gathered, context.engine)
