"""Small scenarios that the fuzzer does not reach, or once found a difference in, with kube-scheduler's answers."""

import json
from pathlib import Path

import pytest

from tests.support.differential import disagreement

RECORDS = sorted((Path(__file__).parent / "recorded").glob("*.json"))


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
def test_the_engine_gives_the_recorded_answers(path):
    assert disagreement(**json.loads(path.read_text())) is None


@pytest.mark.parametrize("path", RECORDS[:1], ids=lambda path: path.stem)
def test_the_comparison_notices_another_answer(path):
    record = json.loads(path.read_text())
    record["answers"][0]["feasible"].append("another")
    assert "feasible" in disagreement(**record)
