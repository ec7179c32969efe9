"""The functions that Kubernetes adds to CEL, for cel-expr-python. Importing this module needs that package.

The package cannot pass values of our own types to an expression. So a quantity or a version travels as bytes, which no
attribute is, and which are equal exactly when the values are.
"""

from collections.abc import Callable
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from kubenear.engine.plugins.dynamic_resources import cel_addresses as addresses
from kubenear.model.quantity import parse_millis
from kubenear.model.semver import Semver, parse_semver

NO_OVERLOAD = "no such overload"
COMPARABLE = "comparableWithLiteral"
"""A method that gives its value back, but fails on a quantity or a version, as `==` with a literal has to."""

_QUANTITY, _VERSION = b"q", b"v"
_INT64 = range(-(1 << 63), 1 << 63)
_Signature = tuple[list[cel.Type], cel.Type, Callable[..., Any]]


def quantity_value(millis: int) -> bytes:
    return _QUANTITY + str(millis).encode()


def version_value(text: str) -> bytes:
    if parse_semver(text) is None:
        raise ValueError(f"{text!r} is not a semantic version")
    return _VERSION + text.partition("+")[0].encode()


def _millis(value: bytes) -> int:
    if value[:1] != _QUANTITY:
        raise ValueError(NO_OVERLOAD)
    return int(value[1:])


def _version(value: bytes) -> Semver:
    version = parse_semver(value[1:].decode()) if value[:1] == _VERSION else None
    if version is None:
        raise ValueError(NO_OVERLOAD)
    return version


def _quantity(text: str) -> bytes:
    try:
        return quantity_value(parse_millis(text))
    except ValueError as error:
        raise ValueError(f"{text!r} is not a quantity: {error}") from None


def _semver(text: str, normalize: bool = False) -> bytes:
    """Normalizing drops a leading v and leading zeros, and fills in a missing minor or patch number."""
    if normalize:
        parts = text.removeprefix("v").split(".", 2)
        for index, part in enumerate(parts):
            stripped = part.lstrip("0")
            parts[index] = stripped if stripped[:1].isdecimal() or not part else "0" + stripped
        text = ".".join(parts + ["0"] * (3 - len(parts)))
    return version_value(text)


def _accepts(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def accepts(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return accepts


def _compare(left: bytes, right: bytes) -> int:
    read: Callable[[bytes], Any] = _millis if left[:1] == _QUANTITY else _version
    return int(read(left) > read(right)) - int(read(left) < read(right))


def _sign(value: bytes) -> int:
    return _compare(value, quantity_value(0))


def _is_integer(value: bytes) -> bool:
    return _millis(value) % 1000 == 0 and _millis(value) // 1000 in _INT64


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("cannot convert value to integer")
    return _millis(value) // 1000


def _refuse(value: bytes) -> bytes:
    raise ValueError(NO_OVERLOAD)


def _position(items: list[Any], item: Any, last: bool) -> int:
    positions = [index for index, each in enumerate(items) if each == item and type(each) is type(item)]
    if not positions:
        return -1
    return positions[-1] if last else positions[0]


def _holds_all(items: list[Any], others: list[Any]) -> bool:
    return all(each in items for each in others)


def _functions(opaque: cel.Type) -> dict[str, list[_Signature]]:
    kind = cel.Type
    return {
        "quantity": [([kind.STRING], opaque, _quantity)],
        "isQuantity": [([kind.STRING], kind.BOOL, _accepts(_quantity))],
        "sign": [([opaque], kind.INT, _sign)],
        "semver": [([kind.STRING], opaque, _semver), ([kind.STRING, kind.BOOL], opaque, _semver)],
        "isSemver": [
            ([kind.STRING], kind.BOOL, _accepts(_semver)),
            ([kind.STRING, kind.BOOL], kind.BOOL, _accepts(_semver)),
        ],
        "ip": [([kind.STRING], opaque, addresses.ip)],
        "isIP": [([kind.STRING], kind.BOOL, _accepts(addresses.ip))],
        "cidr": [([kind.STRING], opaque, addresses.cidr)],
        "isCIDR": [([kind.STRING], kind.BOOL, _accepts(addresses.cidr))],
        "sets.contains": [([kind.LIST, kind.LIST], kind.BOOL, _holds_all)],
        "sets.equivalent": [([kind.LIST, kind.LIST], kind.BOOL, lambda a, b: _holds_all(a, b) and _holds_all(b, a))],
        "sets.intersects": [([kind.LIST, kind.LIST], kind.BOOL, lambda a, b: any(each in a for each in b))],
    }


def _methods(opaque: cel.Type) -> dict[str, list[_Signature]]:
    kind = cel.Type
    scalars = kind.INT, kind.BOOL, kind.STRING
    return {
        "compareTo": [([opaque, opaque], kind.INT, _compare)],
        "isGreaterThan": [([opaque, opaque], kind.BOOL, lambda a, b: _compare(a, b) > 0)],
        "isLessThan": [([opaque, opaque], kind.BOOL, lambda a, b: _compare(a, b) < 0)],
        "isInteger": [([opaque], kind.BOOL, _is_integer)],
        "asInteger": [([opaque], kind.INT, _as_integer)],
        "asApproximateFloat": [([opaque], kind.DOUBLE, lambda a: _millis(a) / 1000)],
        "sign": [([opaque], kind.INT, _sign)],
        "add": [
            ([opaque, opaque], opaque, lambda a, b: quantity_value(_millis(a) + _millis(b))),
            ([opaque, kind.INT], opaque, lambda a, b: quantity_value(_millis(a) + 1000 * b)),
        ],
        "sub": [
            ([opaque, opaque], opaque, lambda a, b: quantity_value(_millis(a) - _millis(b))),
            ([opaque, kind.INT], opaque, lambda a, b: quantity_value(_millis(a) - 1000 * b)),
        ],
        "major": [([opaque], kind.INT, lambda a: _version(a).major)],
        "minor": [([opaque], kind.INT, lambda a: _version(a).minor)],
        "patch": [([opaque], kind.INT, lambda a: _version(a).patch)],
        "family": [([opaque], kind.INT, lambda a: addresses.address_of(a).version)],
        "isUnspecified": [([opaque], kind.BOOL, lambda a: addresses.address_of(a).is_unspecified)],
        "isLoopback": [([opaque], kind.BOOL, lambda a: addresses.address_of(a).is_loopback)],
        "isLinkLocalUnicast": [([opaque], kind.BOOL, lambda a: addresses.address_of(a).is_link_local)],
        "isGlobalUnicast": [([opaque], kind.BOOL, addresses.is_global_unicast)],
        "containsIP": [([opaque, each], kind.BOOL, addresses.contains_address) for each in (opaque, kind.STRING)],
        "containsCIDR": [([opaque, each], kind.BOOL, addresses.contains_cidr) for each in (opaque, kind.STRING)],
        "prefixLength": [([opaque], kind.INT, lambda a: addresses.cidr_of(a).network.prefixlen)],
        "masked": [([opaque], opaque, lambda a: addresses.cidr(str(addresses.cidr_of(a).network)))],
        "ip": [([opaque], opaque, lambda a: addresses.ip(str(addresses.cidr_of(a).ip)))],
        "isSorted": [([kind.LIST], kind.BOOL, lambda items: items == sorted(items))],
        "sum": [([kind.LIST], kind.DYN, sum)],
        "min": [([kind.LIST], kind.DYN, min)],
        "max": [([kind.LIST], kind.DYN, max)],
        "indexOf": [([kind.LIST, each], kind.INT, lambda a, b: _position(a, b, last=False)) for each in scalars],
        "lastIndexOf": [([kind.LIST, each], kind.INT, lambda a, b: _position(a, b, last=True)) for each in scalars],
        COMPARABLE: [*(([each], kind.DYN, lambda a: a) for each in scalars), ([opaque], kind.DYN, _refuse)],
    }


def _environment(opaque: cel.Type) -> cel.Env:
    overloads: dict[str, list[cel.Overload]] = {}
    for is_member, table in ((False, _functions(opaque)), (True, _methods(opaque))):
        for name, signatures in table.items():
            for parameters, result, implementation in signatures:
                known = overloads.setdefault(name, [])
                known.append(cel.Overload(f"{name}_{len(known)}", result, parameters, is_member, implementation))
    kubernetes = cel.CelExtension("kubernetes", [cel.FunctionDecl(name, each) for name, each in overloads.items()])
    standard = ext_strings.ExtStrings(), ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_lists.ExtLists()
    return cel.NewEnv(variables={"device": cel.Type.DYN}, extensions=[*standard, kubernetes])


FOR_RUNNING = _environment(cel.Type.BYTES)
FOR_CHECKING = _environment(cel.Type.Map(cel.Type.UINT, cel.Type.BYTES))
"""It refuses what only bytes can do, such as `<` between quantities, as the API server does."""


def compile_problem(error: RuntimeError) -> str:
    """The first problem of a compiler's report, without the names that only this module gives things."""
    problem = str(error).removeprefix("INVALID_ARGUMENT: ").partition("\n")[0]
    return problem.replace(" (in container '')", "").replace("map(uint, bytes)", "quantity or semver")
