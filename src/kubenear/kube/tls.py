"""TLS settings that accept what kubectl accepts, made without putting a key on the disk."""

import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubenear.kube.kubeconfig_entries import Origin, Pem


def tls_context(authority: Pem | None, origin: Origin, verify: bool = True) -> ssl.SSLContext:
    """A client's context that trusts `authority` alone or, with none, the system's authorities."""
    # ssl.create_default_context would write each session's keys to $SSLKEYLOGFILE.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Go trusts any certificate that it is given, even one that is not a root.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        if authority:
            raise origin.error("has both a certificate authority and insecure-skip-tls-verify; remove one")
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    elif authority:
        try:
            tls.load_verify_locations(cadata=authority.data.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise origin.error("has a certificate authority that is not a certificate in PEM") from None
    else:
        tls.load_default_certs()
    return tls


def add_client_certificate(tls: ssl.SSLContext, certificate: Pem, key: Pem, origin: Origin) -> None:
    try:
        with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            tls.load_cert_chain(certificate_path, key_path, password=b"")
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise origin.error("has a client key that does not belong to its client certificate") from None
        cause = f"OpenSSL says {error.reason}" if error.reason else "both must be in PEM, and the key not encrypted"
        raise origin.error(f"has a client certificate and key that cannot be used: {cause}") from None
    except OSError as error:
        raise origin.error(f"has a client certificate and key that cannot be loaded: {error.strerror}") from None


@contextmanager
def _as_path(pem: Pem) -> Iterator[str | Path]:
    """A path that can be read once, since the ssl module takes a certificate and a key in no other way.

    It leads to memory, except on Windows, which has no such paths. There it is a file that is removed at once.
    """
    if sys.platform == "win32":
        with tempfile.TemporaryDirectory() as directory:
            if pem.file is None:
                Path(directory, "pem").write_bytes(pem.data)
            yield pem.file or Path(directory, "pem")
    elif hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("pem"), "wb") as memory:
            memory.write(pem.data)
            memory.flush()
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb"):
            # Nothing reads yet, so data that is too long for a pipe must fail rather than wait.
            os.set_blocking(writing, False)
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(pem.data)
            yield f"/dev/fd/{reading}"
