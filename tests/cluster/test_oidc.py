"""Refreshing OIDC tokens never logs kubectl out, and never sends a secret where it should not go."""

import asyncio
import errno
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from kubenear.kube import credentials, kubeconfig_saving
from kubenear.kube.client import connect
from kubenear.model.access import ClusterAccess
from tests.support.issuer import EXPIRED
from tests.support.kubeconfig_lab import SSO, Lab, account_token, advance_the_clock, error_of, names_seen
from tests.support.servers import serving

OTHER = "system:serviceaccount:kube-public:other"


@pytest.fixture
def lab(plane, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_LEAST_SECONDS", 0)
    with Lab(plane, tmp_path) as made:
        made.user = made.oidc()
        made.write(made.user)
        yield made


def change(lab, settings):
    lab.user["auth-provider"]["config"].update(settings)
    lab.write(lab.user)


def nothing():
    pass


def test_kubectl_and_kubenear_take_turns_with_the_refresh_token(lab):
    for turn, ask in enumerate([lambda: names_seen(lab.kubeconfig, nothing), lambda: lab.kubectl("version")] * 2):
        ask()
        assert lab.traces() == {"issuer asked": True, "grants": turn + 1, "saved": True}
        lab.kubeconfig.write_text(lab.kubeconfig.read_text().replace(lab.issuer.id_token, EXPIRED))


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps])
def test_saving_changes_nothing_else_that_kubectl_reads(lab, dump):
    config = yaml.safe_load(lab.kubeconfig.read_text())
    words = ["WHY", "EXPONENT", "007", "", "null", "<<", "2001-01-01", "zoë", "a: b", "two\nlines"]
    plugin = {"command": "x", "apiVersion": "v", "args": words, "interactiveMode": "Never"}
    config["users"].append({"name": "other", "user": {"exec": plugin}})
    text = dump(config).replace('"WHY"', "WHY").replace('"EXPONENT"', "EXPONENT")
    real = lab.directory / "dotfiles"
    real.write_text(text.replace("WHY", '"y"').replace("EXPONENT", '"1e3"'))
    real.chmod(0o640)
    lab.kubeconfig.unlink()
    lab.kubeconfig.symlink_to(real)
    files = set(lab.directory.iterdir())
    before = lab.kubectl("config", "view", "--raw", "-o", "json", check=True).stdout

    assert names_seen(lab.kubeconfig, nothing) == [SSO]
    expected = before.replace(EXPIRED, lab.issuer.id_token).replace("s3cret-0", "s3cret-1")
    assert lab.kubectl("config", "view", "--raw", "-o", "json").stdout == expected
    assert (lab.kubeconfig.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert set(lab.directory.iterdir()) == files
    assert real.read_text().startswith("{") == (dump is json.dumps)


def test_a_running_client_refreshes_when_the_token_expires_and_not_before(lab, monkeypatch):
    change(lab, {"id-token": account_token(lab.plane, "other", 600)})
    rotations = nothing, lambda: advance_the_clock(monkeypatch, 540), lambda: advance_the_clock(monkeypatch, 600)
    assert names_seen(lab.kubeconfig, *rotations) == [OTHER, OTHER, SSO]
    assert lab.traces()["saved"]


def test_a_running_client_takes_a_token_that_kubectl_has_saved(lab, monkeypatch):
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    rotations = nothing, lambda: change(lab, {"id-token": account_token(lab.plane, "other")})
    assert names_seen(lab.kubeconfig, *rotations) == [SSO, OTHER]


def test_clients_that_start_together_spend_one_refresh_token(lab):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: names_seen(lab.kubeconfig, nothing), range(4))) == [[SSO]] * 4
    assert lab.traces() == {"issuer asked": True, "grants": 1, "saved": True}


def test_the_new_tokens_are_saved_though_the_command_is_interrupted(lab):
    spent, cancelled = threading.Event(), threading.Event()
    lab.issuer.before_granting = lambda: (spent.set(), cancelled.wait(30))

    async def interrupt():
        connecting = asyncio.create_task(connect(ClusterAccess(str(lab.kubeconfig))).__aenter__())
        await asyncio.to_thread(spent.wait, 30)
        connecting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await connecting
        cancelled.set()

    asyncio.run(interrupt())
    assert lab.traces()["saved"]


def test_what_is_written_to_the_file_during_a_refresh_is_kept(lab):
    lab.issuer.before_granting = lambda: lab.kubectl("config", "set-context", "--current", "--namespace=shop")
    assert names_seen(lab.kubeconfig, nothing) == [SSO]
    assert "namespace: shop" in lab.kubeconfig.read_text()


def test_a_lock_that_kubectl_left_behind_loses_no_token_and_is_left_alone(lab, monkeypatch):
    monkeypatch.setattr(kubeconfig_saving, "_LOCK_SECONDS", 0.05)
    (lock := lab.directory / "config.lock").touch()
    assert names_seen(lab.kubeconfig, nothing) == [SSO]
    assert lab.traces()["saved"]
    assert lock.exists()


def test_no_refresh_token_is_spent_if_its_successor_could_not_be_saved(lab, monkeypatch):
    """Tests may run as root, for whom no mode makes a file read-only."""
    really_open = Path.open

    def read_only(path, mode="r", *arguments, **options):
        if "+" in mode:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return really_open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", read_only)
    assert error_of(lab.kubeconfig).endswith("which could not be saved: Read-only file system")
    assert lab.issuer_server.requests == []


def test_a_write_that_fails_leaves_the_file_as_it_was(lab, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = lab.kubeconfig.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    assert "cannot be saved: No space left on device" in error_of(lab.kubeconfig)
    assert lab.kubeconfig.read_bytes() == before


def test_a_new_refresh_token_is_saved_even_without_an_id_token(lab):
    lab.issuer.id_token = None
    assert 'with the scope "openid"' in error_of(lab.kubeconfig)
    assert lab.saved_tokens()["refresh-token"] == lab.issuer.refresh_token == "s3cret-1"


def test_a_refusal_gives_the_issuers_code_and_says_what_to_do(lab):
    change(lab, {"refresh-token": "s3cret-spent"})
    problem = "cannot refresh its OIDC id-token: the issuer answered 400 invalid_grant; log in again"
    assert error_of(lab.kubeconfig) == f'{lab.kubeconfig}: the user "me" {problem}'


@pytest.mark.parametrize("named_by", ["the kubeconfig", "the issuer"])
def test_no_secret_goes_over_plain_http_beyond_loopback(lab, named_by):
    """0.0.0.0 would reach the stand-in, but is not a loopback address."""
    with serving(lab.issuer.answer) as plain:
        address = plain.url.replace("127.0.0.1", "0.0.0.0")
        if named_by == "the issuer":
            lab.issuer.token_endpoint = f"{address}/token"
        else:
            change(lab, {"idp-issuer-url": address})
        assert "is not an https:// address" in error_of(lab.kubeconfig)
    assert plain.requests == []


def test_a_redirect_is_followed_for_discovery_but_not_with_the_secrets(lab):
    def redirect(request):
        return 307, b"", {"Location": f"{lab.issuer_server.url}{request.path}"}

    with serving(redirect) as moved:
        change(lab, {"idp-issuer-url": f"{moved.url}/"})
        assert names_seen(lab.kubeconfig, nothing) == [SSO]
        lab.issuer.token_endpoint = f"{moved.url}/token"
        change(lab, {"refresh-token": lab.issuer.refresh_token})
        assert "the issuer answered 307" in error_of(lab.kubeconfig)
    assert lab.issuer.grants == 1
