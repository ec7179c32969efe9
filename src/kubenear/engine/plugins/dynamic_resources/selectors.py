"""Evaluating the CEL selectors of classes and requests on devices. The CEL package is loaded at the first selector."""

import re
from collections.abc import Hashable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from kubenear.model.devices import Attribute, Device

INSTALL_ADVICE = (
    "kubenear needs the package cel-expr-python to evaluate device selectors; "
    "install it in kubenear's environment with: pip install cel-expr-python"
)

_MOST_REMEMBERED = 4096
_STRING = r"""[rR](?:'[^']*'|"[^"]*")|'''.*?'''|\"\"\".*?\"\"\"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_COMPARED_FIELD = re.compile(rf"""{_STRING}|//[^\n]*|(\.[A-Za-z_]\w*)(?=\s*==\s*['"0-9])""", re.DOTALL)
_PLAIN_READ = re.compile(
    r"""\bdevice\.(?:driver|allowMultipleAllocations|(attributes|capacity)\[['"]([\w.-]+)['"]\]\.\??(\w+))\b(?!\s*\()"""
)
_DEVICE = re.compile(r"\bdevice\b")
_INDEX_OR_FIELD = r"\s*(?:\[|\.\??\w+\b(?!\s*\())"
_DOMAIN_LOOKUP = re.compile(
    rf"{_STRING}|//[^\n]*|(\bdevice\s*\.\s*(?:attributes|capacity))(?={_INDEX_OR_FIELD})", re.DOTALL
)
_POSSIBLE_DOMAIN = re.compile(r"""(?<=['"])[\w.-]+(?=['"])|(?<=[.?])\w+""")
_PADDED = "WithAbsentDomains"
_MISSING_KEY = re.compile(r'Key not found in map : "?(.*?)"?$', re.DOTALL)
_TYPE_NAMES = {int: "int", str: "string", float: "double"}


class SelectorError(NamedTuple):
    """Why a selector gives no answer, in kube-scheduler's words where it has any."""

    text: str
    is_missing_key: bool = False
    at_compile_time: bool = False


@cache
def can_evaluate() -> bool:
    try:
        import cel_expr_python.cel  # noqa: F401
    except ImportError:
        return False
    return True


def _qualified(driver: str, name: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


def _appending(suffix: str, pattern: re.Pattern[str], expression: str) -> str:
    """Put the suffix after each match of the pattern's group. Its other alternatives pass over strings and comments."""
    return pattern.sub(lambda match: match[0] + suffix if match[1] else match[0], expression)


class Selector:
    """One expression. Devices that agree in all that it reads are evaluated once."""

    def __init__(self, expression: str) -> None:
        from kubenear.engine.plugins.dynamic_resources import cel_library

        self._library = cel_library
        self.compile_error: SelectorError | None = None
        try:
            cel_library.FOR_CHECKING.compile(expression)
            guarded = _appending(f".{cel_library.COMPARABLE}()", _COMPARED_FIELD, expression)
            self._program = cel_library.FOR_RUNNING.compile(_appending(_PADDED, _DOMAIN_LOOKUP, guarded))
        except RuntimeError as error:
            self.compile_error = SelectorError(cel_library.compile_problem(error), at_compile_time=True)
        reads = _PLAIN_READ.findall(expression)
        self._reads_everything = len(reads) != len(_DEVICE.findall(expression))
        self._attributes = [f"{domain}/{name}" for section, domain, name in reads if section == "attributes"]
        self._reads_capacity = any(section == "capacity" for section, _, _ in reads)
        self._possible_domains = set(_POSSIBLE_DOMAIN.findall(expression))
        self._answers: dict[Hashable, bool | SelectorError] = {}

    def evaluate(self, driver: str, device: Device) -> bool | SelectorError:
        if self.compile_error:
            return self.compile_error
        if self._reads_everything:
            attributes: tuple[Any, ...] = tuple(device.attributes.items())
        else:
            attributes = tuple([device.attributes.get(name) for name in self._attributes])
        capacity = tuple(device.capacity.items()) if self._reads_everything or self._reads_capacity else ()
        key = driver, device.allows_multiple_allocations, attributes, capacity
        answer = self._answers.get(key)
        if answer is None:
            if len(self._answers) >= _MOST_REMEMBERED:
                self._answers.clear()
            answer = self._answers[key] = self._run(driver, device)
        return answer

    def _run(self, driver: str, device: Device) -> bool | SelectorError:
        for name, attribute in device.attributes.items():
            if attribute.type == "list" and (self._reads_everything or name in self._attributes):
                return SelectorError(f"kubenear cannot evaluate list attributes ({name})")
        value = self._program.eval(data={"device": self._as_cel(driver, device)})
        result = value.value()
        if isinstance(result, bool):
            return result
        if value.type().name() != "ERROR":
            name = _TYPE_NAMES.get(type(result), value.type().name().lower())
            conversion = f"unsupported type conversion from '{name}' to bool"
            return SelectorError(f"CEL result of type {name} could not be converted to bool: {conversion}")
        if missing := _MISSING_KEY.search(result):
            return SelectorError(f"no such key: {missing[1]}", is_missing_key=True)
        if "No matching overloads" in result:
            return SelectorError(self._library.NO_OVERLOAD)
        return SelectorError(result.partition(": ")[2] or result)

    def _as_cel(self, driver: str, device: Device) -> dict[str, Any]:
        """In Kubernetes an absent domain reads as an empty map, though `in` does not find it.

        So lookups of a domain go to a second map, which has an empty one for each that the text may name.
        """
        attributes: dict[str, dict[str, Any]] = {}
        capacity: dict[str, dict[str, Any]] = {}
        for key, attribute in device.attributes.items():
            domain, _, name = key.partition("/")
            attributes.setdefault(domain, {})[name] = self._attribute_value(attribute)
        for key, amount in device.capacity.items():
            domain, _, name = _qualified(driver, key).partition("/")
            capacity.setdefault(domain, {})[name] = self._library.quantity_value(amount.millis)
        absent: dict[str, dict[str, Any]] = {domain: {} for domain in (driver, *self._possible_domains)}
        return {
            "driver": driver,
            "allowMultipleAllocations": device.allows_multiple_allocations,
            "attributes": attributes,
            "capacity": capacity,
            f"attributes{_PADDED}": absent | attributes,
            f"capacity{_PADDED}": absent | capacity,
        }

    def _attribute_value(self, attribute: Attribute) -> Any:
        return self._library.version_value(str(attribute.value)) if attribute.type == "version" else attribute.value


compiled = lru_cache(maxsize=256)(Selector)
