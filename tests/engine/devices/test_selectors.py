"""CEL as Kubernetes has it."""

import json
import subprocess
import sys

import pytest

from kubenear.engine.plugins.dynamic_resources.selectors import compiled
from tests.support.devices import ATTRIBUTE as A
from tests.support.devices import CAPACITY as C
from tests.support.devices import GPU, claim, claiming, device, device_class, device_slice, gpus, wanting
from tests.support.objects import as_list, node, pod
from tests.support.offline import inventory_of

ATTRIBUTES = {
    "model": "X100",
    "index": 3,
    "firmware": {"version": "2.10.0-rc.2+b7"},
    "other.io/root": "p0",
    "ids": {"ints": [1]},
}


def answer(expression, attributes=ATTRIBUTES):
    (read,) = inventory_of([device_slice("n", [device("d", attributes, {"memory": "1536Mi"})])]).objects
    found = compiled(expression).evaluate(GPU, read.devices[0])
    return found if isinstance(found, bool) else found.text


@pytest.mark.parametrize(
    "expression",
    [
        f"{C}.memory == quantity('1.5Gi') && {C}.memory.add(quantity('512Mi')).sub(1).asInteger() == 2147483647",
        f"{C}.memory.isLessThan(quantity('10G')) && !quantity('500m').isInteger() && !isQuantity('1 GB')",
        f"{A}.firmware.isGreaterThan(semver('2.9.0')) && {A}.firmware.isLessThan(semver('2.10.0-rc.10'))",
        f"{A}.firmware == semver('2.10.0-rc.2') && {A}.firmware.isLessThan(semver('v02.010', true))",
        f"{A}.firmware != '2.10.0' && !isSemver('2.10')",
        "device.attributes['other.io'].root == 'p0' && !has(device.attributes['absent.io'].root)",
        f"{A}.?absent.orValue(1) == 1 && ({A}.absent || true)",
        f"{A}.model != 'a.b == 1' && {A}.model.lowerAscii() == 'x100'",
        "cidr('10.1.2.3/16').containsIP('10.1.9.9') && !cidr('10.0.0.0/16').containsCIDR(cidr('10.0.0.0/8'))",
        "cidr('10.1.2.3/16').masked().ip() == ip('10.1.0.0') && !cidr('::/0').containsIP('10.0.0.1')",
        "ip('2001:DB8::1').family() == 6 && ip('10.0.0.1').isGlobalUnicast() && !isIP('10.0.0.01') && !isCIDR('::1')",
        f"sets.contains([1, 3], [{A}.index]) && [2, 5].sum() == 7 && [1, 2, 1].lastIndexOf(1) == 2",
    ],
)
def test_these_hold(expression):
    assert answer(expression) is True


def test_an_absent_domain_reads_as_empty_but_is_not_there():
    assert answer("device.attributes['a.io'].size() == 0 && !('a.io' in device.attributes)", {"index": 1}) is True
    assert answer("device.attributes.local.size() == 0 && device.attributes.size() == 1", {"index": 1}) is True


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        (f"{A}.absent == 1", "no such key: absent"),
        (f"{A}.firmware == '2.10.0'", "no such overload"),
        (f"{A}.firmware.isLessThan(quantity('1'))", "no such overload"),
        (f"{A}.model", "CEL result of type string could not be converted to bool"),
        (f"{C}.memory >= quantity('1Gi')", "no matching overload for '_>=_' applied to '(dyn, quantity or semver)'"),
        (f"{A}.firmware == semver('2.10')", "is not a semantic version"),
        (f"has({A}.ids)", "kubenear cannot evaluate list attributes"),
        ("isURL('x')", "undeclared reference to 'isURL'"),
    ],
)
def test_these_fail(expression, error):
    assert error in answer(expression)


@pytest.mark.parametrize(
    "expression", [f"{A}['in' + 'dex'] == 1", f"cel.bind(a, {A}, a.index == 1)", f"{A}.index == 1"]
)
def test_an_answer_is_reused_only_for_a_device_that_agrees_in_what_is_read(expression):
    assert [answer(expression, {"index": each}) for each in (1, 2, True)] == [True, False, False]


def test_without_the_package_only_pods_with_selectors_are_refused_and_told_how_to_install_it():
    program = "import sys; sys.modules['cel_expr_python'] = None; from kubenear.cli.main import main; main()"
    objects = [
        node("n"),
        device_class(),
        device_slice("n", gpus(1)),
        claim("c", r=wanting()),
        claiming("p", "c"),
        pod("q"),
    ]
    command = [sys.executable, "-c", program, "plan", "-f", "-", "-o", "json"]
    done = subprocess.run(command, input=json.dumps(as_list(objects)), capture_output=True, text=True)
    refused, plain = json.loads(done.stdout)["pods"]
    assert (refused["node"], plain["node"]) == (None, "n")
    assert "pip install cel-expr-python" in refused["message"]
