"""Saving a user's refreshed OIDC tokens. Nothing else ever changes a kubeconfig."""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from kubenear.kube.kubeconfig import named_entries, read_kubeconfig
from kubenear.kube.kubeconfig_entries import Origin
from kubenear.manifests.syntax.yaml_text import plain_value

_LOCK_SECONDS = 3.0
"""How long kubectl's lock is waited for. kubectl holds it only while it writes the file."""


@contextmanager
def reserved_for_saving(user: Origin) -> Iterator[None]:
    """Keep other copies of kubenear from refreshing tokens in this file. Raises ClusterError if it cannot be written.

    Enter this before a refresh token is spent, since its successor is lost unless it can be saved.
    """
    try:
        if not user.file.is_file():
            raise user.error("needs a new OIDC id-token, which could not be saved, since this is no regular file")
        file = user.file.open("r+b")
    except OSError as error:
        raise user.error(f"needs a new OIDC id-token, which could not be saved: {error.strerror}") from error
    with file:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


def save_provider_settings(user: Origin, settings: Mapping[str, str]) -> None:
    """Put these in the `config` of the user's `auth-provider`. Every other value of the file stays.

    As with kubectl, comments are dropped, and the file is written in place. That keeps its owner, mode and links, and
    leaves no second copy of its secrets.
    """
    try:
        with _kubectls_lock(user.file), user.file.open("r+b", buffering=0) as file:
            before = file.read()
            config = read_kubeconfig(user.file)
            try:
                named_entries(config, "user", user.file)[user.name]["auth-provider"]["config"].update(settings)
            except (KeyError, TypeError, AttributeError):
                raise user.error("lost its auth-provider while its OIDC tokens were being refreshed") from None
            try:
                _overwrite(file, _text(config, as_json=before.lstrip().startswith(b"{")).encode())
            except OSError:
                _overwrite(file, before)
                raise
    except OSError as error:
        raise user.error(f"has new OIDC tokens, which cannot be saved: {error.strerror}; log in again") from error


@contextmanager
def _kubectls_lock(file: Path) -> Iterator[None]:
    """Hold FILE.lock if it can be had. Saving goes ahead without it, since the new tokens exist nowhere else."""
    lock, is_ours = file.with_name(f"{file.name}.lock"), False
    give_up = time.monotonic() + _LOCK_SECONDS
    while not is_ours and time.monotonic() < give_up:
        try:
            lock.touch(exist_ok=False)
            is_ours = True
        except FileExistsError:
            time.sleep(0.02)
        except OSError:
            break
    try:
        yield
    finally:
        if is_ours:
            lock.unlink(missing_ok=True)


def _overwrite(file: BinaryIO, data: bytes) -> None:
    """The file is cut to length last, so on a full disk the old contents still have room to be put back."""
    file.seek(0)
    while data:
        data = data[file.write(data) :]
    file.truncate()
    os.fsync(file.fileno())


class _Dumper(yaml.SafeDumper):
    """Quotes the text that kubectl would read as something else, such as `y` and `1e3`. PyYAML leaves those bare."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if plain_value(text) == text else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def _text(config: dict[str, Any], as_json: bool) -> str:
    text = json.dumps(config, indent=2, ensure_ascii=False)
    if as_json:
        return f"{text}\n"
    return yaml.dump(json.loads(text), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
