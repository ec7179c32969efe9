"""Holding the product to released.yaml, only through what a user can reach, so that modules are free to move."""

import json
import os
from pathlib import Path

import pytest
import yaml

RELEASED = Path(__file__).with_name("released.yaml")
HEADING = """\
# The released interface. By section, each thing has the facts that must stay true of it.
# The product may have more than this, and never less. To add what a new release brings, run
#   KUBENEAR_RECORD_INTERFACE=1 .venv/bin/pytest tests/interface
"""


def _record(section, found):
    """Adds to the file, and takes nothing out of it."""
    released = yaml.safe_load(RELEASED.read_text())
    known = released.setdefault(section, {})
    for subject, facts in found.items():
        known[subject] = sorted({*known.get(subject, ()), *facts})
    RELEASED.write_text(HEADING + yaml.safe_dump(released, default_flow_style=None, width=116))


@pytest.fixture
def assert_released():
    """Takes a section's name, and today's facts by subject. Fails with the released ones that are gone."""

    def check(section, found):
        if os.environ.get("KUBENEAR_RECORD_INTERFACE"):
            _record(section, found)
        gone = []
        for subject, facts in yaml.safe_load(RELEASED.read_text())[section].items():
            if subject in found:
                gone += [f"{subject}: {fact}" for fact in facts if fact not in found[subject]]
            else:
                gone.append(subject)
        assert not gone, f"gone from the released {section}:\n" + "\n".join(gone)

    return check


@pytest.fixture
def ask(kubenear):
    """A command's JSON."""

    def run(*arguments, objects=None):
        result = kubenear(*arguments, "-o", "json", objects=objects)
        assert result.exit_code in (0, 1), result.stderr
        return json.loads(result.stdout)

    return run
