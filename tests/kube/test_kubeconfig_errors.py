"""A mistake in a kubeconfig is named, with its file and its entry, before any request is made."""

import json

import pytest

from tests.support.control_plane import free_port
from tests.support.kubeconfig_lab import error_of

PLUGIN = {"command": "login", "apiVersion": "client.authentication.k8s.io/v1"}


def written(tmp_path, cluster=None, user=None, **sections):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "prod", "user": "ann"}}],
        "clusters": [{"name": "prod", "cluster": {"server": f"https://127.0.0.1:{free_port()}"} | (cluster or {})}],
        "users": [{"name": "broken", "user": {"token": 1}}, {"name": "ann", "user": user}],
    }
    (tmp_path / "config").write_text(json.dumps(config | sections))
    return tmp_path / "config"


@pytest.mark.parametrize(
    ("user", "problem"),
    [
        ({"token": ["s3cret"]}, "is not valid: Expected `str`, got `array` - at `$.token`"),
        ("s3cret", "is not valid: Expected `object`, got `str`"),
        ({"exec": {"command": "login"}}, "is not valid: Object missing required field `apiVersion` - at `$.exec`"),
        ({"token": "s3cret\ns3cret"}, "has a token with a line break or a control character in it"),
        ({"token": "s3cret", "username": "ann"}, "has both a token and a username; remove one"),
        ({"tokenFile": "absent"}, "has the tokenFile {}/absent, which cannot be read: No such file or directory"),
        ({"tokenFile": "s3cret" * 50}, "has the tokenFile, which cannot be read: File name too long"),
        ({"client-certificate-data": "s3cret!"}, "has a client-certificate-data that is not base64"),
        ({"client-certificate-data": "YWJj"}, "has a client certificate, but no client-key or client-key-data"),
        (
            {"client-certificate": "a", "client-certificate-data": "YWJj"},
            "has both client-certificate and client-certificate-data; remove one",
        ),
        ({"exec": PLUGIN, "auth-provider": {"name": "oidc"}}, "has both exec and auth-provider; remove one"),
        (
            {"auth-provider": {"name": "azure", "config": {"access-token": "s3cret"}}},
            'has the auth-provider "azure", which kubectl does not have either; use an exec plugin',
        ),
        (
            {"auth-provider": {"name": "oidc", "config": None}},
            "has no OIDC id-token, and no refresh-token with which to get a new one; log in again",
        ),
        ({"as-uid": "7"}, 'has as-groups, as-uid or as-user-extra, but no "as" to name the user'),
    ],
)
def test_in_the_user(tmp_path, user, problem):
    file = written(tmp_path, user=user)
    assert error_of(file) == f'{file}: the user "ann" {problem.format(tmp_path)}'


@pytest.mark.parametrize(
    ("cluster", "problem"),
    [
        ({"server": None}, "has no server"),
        ({"server": "https://me:s3cret@127.0.0.1:port"}, "has a server that is not a URL such as https://HOST:PORT"),
        (
            {"proxy-url": "me:s3cret"},
            "has a proxy-url that must be a URL that starts with http://, https:// or socks5://",
        ),
        ({"certificate-authority": "config"}, "has a certificate authority that is not a certificate in PEM"),
        ({"insecure-skip-tls-verify": "false"}, "is not valid: Expected `bool`, got `str`"),
    ],
)
def test_in_the_cluster(tmp_path, cluster, problem):
    file = written(tmp_path, cluster)
    assert error_of(file).startswith(f'{file}: the cluster "prod" {problem}')


@pytest.mark.parametrize(
    ("sections", "problem"),
    [
        ({"users": [{"name": "anne"}]}, 'there is no user "ann"; did you mean anne?'),
        ({"clusters": None}, 'there is no cluster "prod"'),
        ({"users": {"ann": {"token": "s3cret"}}}, "its users must be a list of entries, each with a name and a user"),
    ],
)
def test_in_the_sections(tmp_path, sections, problem):
    assert error_of(written(tmp_path, **sections)).endswith(problem)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_groups": ("team",)}, "--as-group needs a user to impersonate; add --as"),
        ({"as_user": " "}, 'cannot impersonate " ", which is blank or has a control character'),
        ({"as_user": "ann\r"}, 'cannot impersonate "ann\r", which is blank or has a control character'),
    ],
)
def test_in_the_options(tmp_path, options, message):
    assert error_of(written(tmp_path), **options) == message
