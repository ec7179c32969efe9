"""The command line and the Python API."""

import inspect
import pkgutil
import re
import tomllib
import typing

import click

import kubenear
from tests.conftest import ROOT

SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]


def parameter_facts(parameter):
    about = parameter.to_info_dict()
    facts = {f"choice {each}" for each in about["type"].get("choices", ())}
    if not parameter.required:
        facts.add("optional")
    if about["default"] is not None:
        facts.add(f"default {about['default']}")
    if parameter.multiple or parameter.nargs == -1:
        facts.add("repeatable")
    if parameter.nargs > 1:
        facts.add(f"takes {parameter.nargs}")
    if parameter.envvar:
        facts.add(f"reads ${parameter.envvar}")
    return facts


def option_facts(option):
    facts = parameter_facts(option) | {"flag" if option.is_flag else "takes a value"}
    if option.type is click.BOOL and option.flag_value is True:
        facts.add("true when bare")
    if address := re.search(r"\[default: ([0-9.]+:[0-9]+)\]", option.help or ""):
        facts.add(f"default {address[1]}")
    return facts


def command_facts(command, parent, words):
    """For the command and those under it. An argument goes by its position, since no user sees its name."""
    context = click.Context(command, parent, **command.context_settings)
    found = {words: set()}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for position, argument in enumerate(arguments, 1):
        found[f"{words} argument {position}"] = parameter_facts(argument)
    for option in command.get_params(context):
        if "--help" in option.opts:
            found[words] = set(option.opts)
        elif isinstance(option, click.Option):
            for name in (each for each in option.opts if each.startswith("--")):
                found[f"{words} {name}"] = option_facts(option) | {
                    f"also {each}" for each in option.opts if each != name
                }
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            found |= command_facts(command.get_command(context, name), context, f"{words} {name}")
    return found


def test_scripts(assert_released):
    main = pkgutil.resolve_name(SCRIPTS["kubenear"])
    same = [name for name, target in SCRIPTS.items() if pkgutil.resolve_name(target) is main]
    assert_released("scripts", {"names of the one command": same})


def test_commands_arguments_and_options(assert_released):
    assert_released("commands", command_facts(pkgutil.resolve_name(SCRIPTS["kubenear"]), None, "kubenear"))


def function_facts(function):
    facts = set()
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items(), 1):
        if parameter.kind is parameter.VAR_KEYWORD:
            (keywords,) = typing.get_args(typing.get_type_hints(function)[name])
            facts |= {f"keyword {each}" for each in typing.get_type_hints(keywords)}
            continue
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            facts.add(f"keyword {name}")
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts.add(f"position {position} is {name}")
        if parameter.default is not parameter.empty:
            facts.add(f"default {name}={parameter.default!r}")
    return facts


def public(names):
    return {each for each in names if not each.startswith("_")}


def test_python_names(assert_released):
    found = {}
    for name in kubenear.__all__:
        value = getattr(kubenear, name)
        if inspect.isfunction(value):
            found[name] = function_facts(value)
        elif issubclass(value, Exception):
            bases = {f"subclass of {each.__name__}" for each in value.__mro__[1:] if issubclass(each, Exception)}
            found[name] = bases | public(vars(value("why")))
        else:
            found[name] = public(dir(value))
    assert_released("Python names", found)
