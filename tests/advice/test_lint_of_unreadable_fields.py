"""A mistake that the reader finds becomes a finding with the reader's own message and fix."""

import json

import pytest

from tests.support.objects import config_map, container, pod

GENERAL_FIX = "change it so that the API server accepts it"


@pytest.mark.parametrize(
    ("obj", "message", "fix"),
    [
        (pod("p", {"tier": "gold; silver"}), '"gold; silver" is not a label value: at most 63', GENERAL_FIX),
        (pod("p", cpu="1; 2"), '"1; 2" is not a quantity', "the suffixes are"),
        (pod("p", priorityClassName=7), "must be a string, not the number 7", "put it in quotes"),
        (pod("p", priority="a; b"), 'must be a whole number, not the text "a; b"', GENERAL_FIX),
        (pod("p", preemptionPolicy="Never; "), '"Never; " is not one of', "did you mean Never?"),
        (pod("p", containers=[container(**{"a; b": "1"})]), '"a; b" is not a resource', "an extended one has"),
        (config_map("distances:\n\t- 1"), "its line 2: not valid YAML", "indent with spaces, not tabs"),
    ],
)
def test_a_semicolon_in_a_value_divides_nothing(kubenear, obj, message, fix):
    (finding,) = json.loads(kubenear("lint", "-o", "json", objects=[obj]).stdout)["findings"]
    assert finding["message"].startswith(message) and finding["fix"].startswith(fix)
    assert finding["fix"] not in finding["message"]
