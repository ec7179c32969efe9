"""Kubeconfigs that people have. Each case sets a Lab up, and returns what every client should make of it."""

import os
import shutil
from typing import NamedTuple

from tests.support.certificates import Authority
from tests.support.issuer import unsigned_jwt
from tests.support.kubeconfig_lab import SSO, account_token, encoded

CASES = {}
REFRESHED = {"issuer asked": True, "grants": 1, "saved": True}


class Expected(NamedTuple):
    user: str | None
    """Whom the server takes the client for, or None if the client fails."""
    traces: dict = {}  # noqa: RUF012
    """Some of `Lab.traces`."""
    says: str = ""
    """Words on standard error."""


def case(*variants, **named):
    """Registers a case once, or once for each variant."""

    def register(function):
        name = function.__name__.replace("_", " ")
        for label, variant in ({each: each for each in variants} | named).items():
            CASES[f"{name}: {label}"] = lambda lab, variant=variant: function(lab, variant)
        if not variants and not named:
            CASES[name] = function

    return register


@case(
    confidential=({}, {}),
    secret_in_the_form=({}, {"client_in": "form"}),
    public=({"client-secret": None}, {"client_in": "form", "secret": ""}),
    no_id_token=({"id-token": None}, {}),
    lasting_refresh_token=({}, {"rotates": False}),
)
def oidc_refresh(lab, variant):
    lab.write(lab.oidc(variant[0], **variant[1]))
    return Expected(SSO, REFRESHED)


@case()
def oidc_authority_in_a_file(lab):
    file = str(lab.directory / "issuer-authority.crt")
    lab.write(lab.oidc({"idp-certificate-authority-data": None, "idp-certificate-authority": file}))
    return Expected(SSO, REFRESHED)


@case()
def oidc_user_in_the_second_file(lab):
    lab.write(lab.oidc())
    (lab.directory / "first").write_text("current-context: lab\n")
    lab.environment["KUBECONFIG"] = f"{lab.directory / 'first'}{os.pathsep}{lab.kubeconfig}"
    return Expected(SSO, REFRESHED)


@case()
def oidc_url_safe_token_that_is_still_valid(lab):
    lab.write(lab.oidc({"id-token": account_token(lab.plane)}))
    return Expected(SSO, {"issuer asked": None})


@case(
    untrusted_issuer={"idp-certificate-authority-data": None},
    no_refresh_token={"refresh-token": None},
    not_a_jwt={"id-token": "s3cret"},
    no_time={"id-token": unsigned_jwt({"exp": "soon"})},
)
def oidc_sends_nothing(lab, config):
    lab.write(lab.oidc(config))
    return Expected(None, {"issuer asked": None})


@case()
def oidc_spent_refresh_token(lab):
    lab.write(lab.oidc({"refresh-token": "s3cret-spent"}))
    return Expected(None, {"grants": None})


@case()
def oidc_beside_a_token(lab):
    lab.write(lab.oidc() | {"token": lab.plane.token})
    return Expected("admin", {"issuer asked": None})


@case(
    user=({"as": "zoë"}, None, (), "zoë"),
    groups=({"as": "ann", "as-groups": ["a", "b, c"]}, None, (), "ann"),
    uid_and_extra=({"as": "ann", "as-uid": "7", "as-user-extra": {"acme.io/a b%": ["x", "z"]}}, None, (), "ann"),
    groups_alone=({"as-groups": ["a"]}, None, (), None),
    flags=({}, "bob", ("a", "b"), "bob"),
    group_flag_alone=({}, None, ("a",), None),
    user_flag_over_the_file=({"as": "ann", "as-groups": ["a"], "as-uid": "7"}, "bob", (), "bob"),
    group_flag_over_the_file=({"as": "ann", "as-groups": ["a"]}, None, ("b",), "ann"),
)
def impersonation(lab, variant):
    fields, lab.as_user, lab.as_groups, user = variant
    lab.write({"token": lab.plane.token} | fields)
    return Expected(user)


@case()
def impersonation_without_the_right(lab):
    lab.write({"token": account_token(lab.plane), "as": "admin"})
    return Expected(None, says="cannot impersonate")


@case()
def plugin_that_prompts(lab):
    lab.write(lab.plugin(script="echo 'Enter the code ABCD' >&2"))
    return Expected("admin", says="Enter the code ABCD")


@case("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
def plugin_given_the_cluster(lab, version):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab", "more": [1, None]}}
    cluster = {"extensions": [{"name": "other", "extension": {}}, extension], "tls-server-name": "kubernetes"}
    lab.write(lab.plugin(provideClusterInfo=True, apiVersion=version), cluster | {"disable-compression": True})
    return Expected("admin")


@case()
def plugin_with_arguments_and_variables(lab):
    script = '[ "$1|$2|$TEAM|$EMPTY" = "a b||blue|" ] || exit 1'
    variables = [{"name": "TEAM", "value": "blue"}, {"name": "EMPTY", "value": ""}]
    lab.write(lab.plugin(script=script, args=["a b", ""], env=variables))
    return Expected("admin")


@case()
def plugin_on_the_path_that_is_given_another(lab):
    lab.environment["PATH"] = f"{lab.directory}{os.pathsep}{os.environ['PATH']}"
    lab.write(lab.plugin(command="plugin", env=[{"name": "PATH", "value": os.defpath}]))
    return Expected("admin")


@case()
def plugin_that_is_not_installed(lab):
    lab.write(lab.plugin(command="no-such-login", installHint="Install it with\n  brew install {login}"))
    return Expected(None, says="brew install {login}")


@case()
def plugin_beside_the_kubeconfig(lab):
    lab.write(lab.plugin(command="./plugin", args=None, env=None))
    return Expected("admin")


@case()
def plugin_with_a_certificate_and_an_empty_token(lab):
    certificate, key = (path.read_text() for path in lab.plane.authority.issue("carol"))
    lab.write(lab.plugin({"token": "", "clientCertificateData": certificate, "clientKeyData": key}))
    return Expected("carol", {"temporary files": None})


@case(null=None, fraction_and_offset="2999-01-01T00:00:00.123456789+02:00", past="2001-01-01T00:00:00Z")
def plugin_expiry(lab, expiry):
    lab.write(lab.plugin({"token": lab.plane.token, "expirationTimestamp": expiry}))
    return Expected("admin")


@case()
def plugin_error_with_a_brace(lab):
    lab.write(lab.plugin(script="""echo 'denied: {"reason": "log in again"}' >&2; exit 3"""))
    return Expected(None, says='denied: {"reason": "log in again"}')


@case(
    not_json={"reply": "s3cret"},
    no_status={"reply": '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}'},
    empty_status={"status": {}},
    key_alone={"status": {"clientKeyData": "s3cret"}},
    needs_a_terminal={"interactiveMode": "Always"},
    removed_version={"apiVersion": "client.authentication.k8s.io/v0"},
)
def plugin_that_cannot_be_used(lab, fields):
    lab.write(lab.plugin(**fields))
    return Expected(None)


@case("token", "certificate")
def plugin_beside_a(lab, other):
    certificate, key = lab.plane.authority.issue("carol")
    if other == "token":
        fields = {"token": account_token(lab.plane)}
    else:
        fields = {"client-certificate": str(certificate), "client-key": str(key)}
    lab.write(lab.plugin() | fields)
    return Expected(SSO if other == "token" else "carol", {"plugin's input": None})


@case(
    upper=({"HTTPS_PROXY": "http://{}"}, True),
    lower_without_a_scheme=({"https_proxy": "{}"}, True),
    socks=({"HTTPS_PROXY": "socks5://{}"}, True),
    for_plain_http_only=({"HTTP_PROXY": "http://{}"}, False),
    exempt_address=({"HTTPS_PROXY": "http://{}", "NO_PROXY": "example.test, 0.0.0.0"}, False),
    exempt_range=({"HTTPS_PROXY": "http://{}", "no_proxy": "0.0.0.1/8"}, False),
    all_exempt=({"HTTPS_PROXY": "http://{}", "NO_PROXY": "*"}, False),
    others_exempt=({"HTTPS_PROXY": "http://{}", "NO_PROXY": "0.0.0.0:1,10.0.0.0/8,.0"}, True),
)
def proxy_from_the_environment(lab, variant):
    """0.0.0.0 reaches the test's server on loopback, but is not exempt from proxies as 127.0.0.1 is."""
    variables, is_used = variant
    address = lab.tunnel("socks5" if "socks5" in str(variables) else "http")
    lab.environment |= {name: value.format(address) for name, value in variables.items()}
    lab.write(cluster={"server": f"https://0.0.0.0:{lab.plane.port}", "tls-server-name": "kubernetes"})
    return Expected("admin", {"through": ["0.0.0.0"] if is_used else None})


@case()
def proxy_from_the_environment_is_not_for_loopback(lab):
    lab.environment["HTTPS_PROXY"] = f"http://{lab.tunnel('http')}"
    lab.write()
    return Expected("admin", {"through": None})


@case(
    http=("http", None, ""),
    socks5=("socks5", None, ""),
    http_with_a_password=("http", "me:s3cret@/", "me:s3cret%40%2F@"),
    socks5_with_a_password=("socks5", "me:s3cret@/", "me:s3cret%40%2F@"),
    http_with_a_wrong_password=("http", "me:other", "me:s3cret@"),
    socks5_with_a_wrong_password=("socks5", "me:other", "me:s3cret@"),
)
def proxy_url(lab, variant):
    scheme, login, given = variant
    lab.environment["NO_PROXY"] = "*"
    proxy = f"{scheme}://{given}{lab.tunnel(scheme, login=login)}"
    server = f"https://localhost:{lab.plane.port}"
    lab.write(cluster={"server": server, "tls-server-name": "kubernetes", "proxy-url": proxy})
    return Expected(None) if login == "me:other" else Expected("admin", {"through": ["localhost"]})


@case()
def proxy_url_over_tls(lab):
    authority, both = Authority(lab.directory), lab.directory / "both.crt"
    both.write_bytes(authority.certificate.read_bytes() + lab.authority_file.read_bytes())
    proxy = f"https://{lab.tunnel('http', identity=authority.issue('proxy'))}"
    lab.write(cluster={"proxy-url": proxy, "certificate-authority": str(both)})
    return Expected("admin", {"through": ["127.0.0.1"]})


@case(empty="", comment="# nothing yet\n", nulls="clusters: null\nusers: null\ncontexts: null\ncurrent-context: ''\n")
def first_file_in_the_list(lab, text):
    (lab.directory / "first").write_text(text)
    lab.write()
    lab.environment["KUBECONFIG"] = os.pathsep.join(["", f"{lab.directory}/first", "absent", str(lab.kubeconfig)])
    return Expected("admin")


@case()
def intermediate_authority_alone(lab):
    intermediate = Authority(lab.directory, "intermediate", Authority(lab.directory))
    server = f"https://{lab.tunnel('front', identity=intermediate.issue('front'))}"
    lab.write(cluster={"server": server, "certificate-authority": str(intermediate.certificate)})
    return Expected("admin")


@case()
def relative_certificates_in_a_merged_file(lab):
    elsewhere = lab.directory / "elsewhere"
    elsewhere.mkdir()
    for path in (*lab.plane.authority.issue("carol"), lab.authority_file):
        shutil.copy(path, elsewhere)
    user = {"client-certificate": "carol.crt", "client-key": "../elsewhere/carol.key"}
    lab.write(user, {"certificate-authority": "apiserver.crt"}, elsewhere / "config")
    lab.kubeconfig.write_text("current-context: lab\n")
    lab.environment["KUBECONFIG"] += f"{os.pathsep}../elsewhere/config"
    return Expected("carol")


@case(empty="", null=None)
def data_fields_beside_files(lab, nothing):
    certificate, key = lab.plane.authority.issue("carol")
    user = {"client-certificate": str(certificate), "client-key": str(key), "token": nothing, "as": nothing}
    user |= {"client-certificate-data": nothing, "client-key-data": nothing}
    lab.write(user, {"certificate-authority-data": ""})
    return Expected("carol")


@case(on_one_line="", wrapped="\n")
def inline_client_key(lab, line_end):
    certificate, key = (encoded(path) for path in lab.plane.authority.issue("carol", "team"))
    user = {"client-certificate-data": certificate, "client-key-data": f"{key[:64]}{line_end}{key[64:]}{line_end}"}
    lab.write(user, {"certificate-authority": None, "certificate-authority-data": encoded(lab.authority_file)})
    return Expected("carol", {"temporary files": None})


@case(alone={}, beside_a_token={"token": "s3cret"})
def token_file(lab, fields):
    (lab.directory / "token").write_text(f"{lab.plane.token}\r\n")
    lab.write({"tokenFile": "token"} | fields)
    return Expected("admin")


@case()
def token_beside_a_missing_token_file(lab):
    lab.write({"tokenFile": "absent", "token": lab.plane.token})
    return Expected("admin")


@case(
    unverified=({"certificate-authority": None, "insecure-skip-tls-verify": True}, "admin"),
    unverified_with_an_authority=({"insecure-skip-tls-verify": True}, None),
    unknown_authority=({"certificate-authority": None}, None),
    another_name=({"tls-server-name": "elsewhere"}, None),
    authority_that_is_not_pem=({"certificate-authority": None, "certificate-authority-data": "YWJj"}, None),
)
def server_certificate(lab, variant):
    lab.write(cluster=variant[0])
    return Expected(variant[1])
