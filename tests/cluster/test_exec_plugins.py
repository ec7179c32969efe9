"""When an exec plugin is run, and what it is given."""

import asyncio
import json
import os
import pty
from pathlib import Path

import pytest
import uvloop

from kubenear.kube import credentials
from kubenear.kube.client import connect
from kubenear.model.access import ClusterAccess
from tests.support.kubeconfig_lab import SSO, Lab, account_token, advance_the_clock, error_of, name_seen, names_seen
from tests.support.live import Running
from tests.support.objects import node, pod

FAR_OFF = "2999-01-01T00:00:00Z"
THOUSAND_YEARS = 1000 * 365 * 86400


@pytest.fixture
def lab(plane, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_LEAST_SECONDS", 0)
    with Lab(plane, tmp_path) as made:
        made.write(made.plugin())
        yield made


def gives(lab, token, expiry=FAR_OFF, script=""):
    return lambda: lab.plugin({"token": token, "expirationTimestamp": expiry}, script)


def test_it_is_run_again_when_its_token_is_refused_before_it_expires(lab):
    assert names_seen(lab.kubeconfig, gives(lab, "revoked"), gives(lab, lab.plane.token)) == [None, "admin"]


@pytest.mark.parametrize(("expiry", "last"), [(FAR_OFF, SSO), (None, "admin")])
def test_a_token_is_kept_until_it_expires(lab, monkeypatch, expiry, last):
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    first, second = gives(lab, lab.plane.token, expiry), gives(lab, account_token(lab.plane))
    names = names_seen(lab.kubeconfig, first, second, lambda: advance_the_clock(monkeypatch, THOUSAND_YEARS))
    assert names == ["admin", "admin", last]


def test_a_new_certificate_is_shown_though_the_old_connection_is_open(lab, monkeypatch):
    def certifies(name):
        certificate, key = (path.read_text() for path in lab.plane.authority.issue(name))
        status = {"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": FAR_OFF}
        return lambda: lab.plugin(status)

    advance_the_clock(monkeypatch, THOUSAND_YEARS)
    assert names_seen(lab.kubeconfig, certifies("ann"), certifies("bob")) == ["ann", "bob"]


@pytest.mark.parametrize("loop", [None, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def test_one_that_hangs_in_a_renewal_is_killed_and_the_old_token_is_used(lab, monkeypatch, caplog, loop):
    monkeypatch.setattr(credentials, "_PLUGIN_SECONDS", 0.5)
    hang = gives(lab, "unused", script='echo $$ > "$here/pid"; exec sleep 600')
    rotations = gives(lab, lab.plane.token), lambda: (hang(), advance_the_clock(monkeypatch, THOUSAND_YEARS))
    assert names_seen(lab.kubeconfig, *rotations, loop_factory=loop) == ["admin", "admin"]
    assert "did not finish in 0.5 s" in caplog.text
    with pytest.raises(ProcessLookupError):
        os.kill(int((lab.directory / "pid").read_text()), 0)


def test_refused_requests_share_one_run_which_outlasts_a_caller_that_gives_up(lab):
    gate = lab.directory / "gate"
    os.mkfifo(gate)

    async def ask():
        gives(lab, "revoked")()
        async with connect(ClusterAccess(str(lab.kubeconfig))) as client:
            gives(lab, lab.plane.token, script='read go < "$here/gate"')()
            impatient = asyncio.create_task(name_seen(client))
            with await asyncio.to_thread(Path.open, gate, "w") as opened:
                impatient.cancel()
                others = asyncio.gather(*(name_seen(client) for _ in range(5)))
                opened.write("go\n")
            return await others

    assert asyncio.run(ask()) == ["admin"] * 5
    assert len(lab.plugin_runs()) == 2


def test_the_scheduler_and_its_election_share_the_first_run(lab):
    scheduler = Running(lab.kubeconfig, lab.directory / "log", "run", "--leader-elect-resource-name=plugin")
    try:
        scheduler.logs("leading as")
    finally:
        assert scheduler.stop() == 0
    assert len(lab.plugin_runs()) == 1


def test_it_cannot_read_the_manifests_on_standard_input(lab):
    lab.plugin(script="cat > /dev/null")
    lab.plane.create(node("a"))
    done = lab.kubenear("plan", "--live", "-f", "-", "-o", "json", input=json.dumps(pod("piped")))
    assert (done.returncode, done.stderr) == (0, "")
    assert "piped" in done.stdout


def test_on_a_terminal_it_reads_the_answer_to_its_prompt(lab):
    lab.plugin(script='printf "Code: " >&2; read code; [ "$code" = 1234 ] || exit 1')
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal):
        keys.write(b"1234\n")
        done = lab.kubenear("plan", stdin=terminal)
    assert (done.returncode, done.stderr) == (0, "Code: ")
    assert lab.plugin_runs()[0]["spec"] == {"interactive": True}


@pytest.mark.parametrize(("mode", "flags"), [("Never", ()), ("IfAvailable", ("--live", "-f", "-"))])
def test_a_terminal_is_kept_from_it_on_request_and_when_manifests_are_typed(lab, kubenear, monkeypatch, mode, flags):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    lab.write(lab.plugin(interactiveMode=mode))
    kubenear("plan", "--kubeconfig", lab.kubeconfig, *flags, stdin=json.dumps(pod("typed")))
    assert lab.plugin_runs()[0]["spec"] == {"interactive": False}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"script": "exit 3"}, "failed with exit status 3"),
        ({"reply": "token: s3cret: {"}, "printed no ExecCredential"),
        ({"reply": '{"apiVersion": "v9", "status": {"token": "s3cret"}}'}, 'answered in "v9", not in client.'),
        ({"status": {"token": "s3cret", "expirationTimestamp": "s3cret"}}, "at `$.status.expirationTimestamp`"),
        ({"status": {"token": "s3cret\nX: y"}}, "has a token with a line break"),
        ({"status": {"clientCertificateData": "s3cret", "clientKeyData": "s3cret"}}, "both must be in PEM"),
        ({"command": "./config"}, "cannot be started: Permission denied"),
    ],
)
def test_a_failure_names_the_user_and_the_cause_but_no_secret(lab, fields, problem):
    lab.write(lab.plugin(**fields))
    message = error_of(lab.kubeconfig)
    assert message.startswith(f'{lab.kubeconfig}: the user "me" ')
    assert problem in message
    assert "s3cret" not in message
