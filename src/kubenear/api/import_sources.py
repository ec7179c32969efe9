"""Reading each kind of source into a fabric: the files, the servers and the credentials that it takes."""

import re
from collections.abc import Sequence
from pathlib import Path

from kubenear.importers import apic
from kubenear.importers.fabric import Fabric
from kubenear.importers.infiniband import read_infiniband
from kubenear.importers.netbox import read_netbox
from kubenear.importers.remote import Server, secret
from kubenear.inputs.files import read_text
from kubenear.model.diagnostic import InputError

_FENCE = re.compile(r"^```[a-z]*[ \t\r]*$", re.MULTILINE)


def _pasted_text(file: str) -> tuple[str, str]:
    """As `read_text`, without what copying from a web page adds: code fences and no-break spaces. No line moves."""
    text, name = read_text(file)
    return _FENCE.sub("", text).replace("\u00a0", " "), name


def from_infiniband(file: str) -> Fabric:
    return read_infiniband(*_pasted_text(file))


def from_slurm(file: str, topology: str | None) -> Fabric:
    """`file` may be Slurm's configuration directory. In it, as for Slurm, topology.yaml outranks topology.conf."""
    from kubenear.importers.slurm import read_slurm  # The other sources start sooner without PyYAML.

    path = Path(file)
    if file not in ("-", "") and path.is_dir():
        file = str(path / "topology.yaml" if (path / "topology.yaml").exists() else path / "topology.conf")
    fabric = read_slurm(*_pasted_text(file), topology)
    if path.name == "topology.conf" and path.with_name("topology.yaml").is_file():
        fabric.warn(f"Slurm ignores {file}, since there is a topology.yaml beside it; you may want to import that")
    return fabric


def from_netbox(server: Server, token_file: str | None, sites: Sequence[str], roles: Sequence[str]) -> Fabric:
    try:
        from kubenear.importers.netbox_client import NetBox
    except ModuleNotFoundError as error:
        raise InputError("reading NetBox needs pynetbox: install kubenear with its `netbox` extra") from error
    client = NetBox(server, secret("NETBOX_TOKEN", token_file, "--token-file"))
    fabric = read_netbox(client.rows, server.url, sites, roles)
    warn_if_exposed(fabric, server)
    return fabric


def from_apic(server: Server, user: str | None, password_file: str | None) -> Fabric:
    from kubenear.importers.apic_client import Apic  # The sources that are files start sooner without requests.

    if not user:
        raise InputError("set APIC_USERNAME, or give --username")
    client = Apic(server, user, secret("APIC_PASSWORD", password_file, "--password-file"))
    objects = apic.Objects()
    for name in apic.CLASSES:
        apic.add_rows(objects, client.rows(name), server.url)
    if "fabricNode" not in objects:
        raise server.error("it shows no fabricNode to this user")
    fabric = apic.read_apic(objects, server.url)
    warn_if_exposed(fabric, server)
    return fabric


def from_apic_files(files: Sequence[str]) -> Fabric:
    objects = apic.Objects()
    for text, name in map(_pasted_text, files):
        apic.add_rows(objects, apic.rows_in(text, name), name)
    return apic.read_apic(objects, ", ".join(files))


def warn_if_exposed(fabric: Fabric, server: Server) -> None:
    if server.is_exposed and server.secrets:
        fabric.warn("the address is plain HTTP, so the credentials crossed the network unprotected")
