"""A certificate authority for one test."""

import ssl

import trustme


class Authority:
    def __init__(self, directory, name="authority", parent=None):
        """With a `parent`, it is an intermediate authority."""
        self._directory = directory
        self._authority = parent._authority.create_child_ca() if parent else trustme.CA()
        self.certificate = directory / f"{name}.crt"
        self._authority.cert_pem.write_to_path(self.certificate)

    def issue(self, name, organization=None):
        """The paths of a certificate, good for loopback and for a client of that name, and of its key."""
        leaf = self._authority.issue_cert("127.0.0.1", common_name=name, organization_name=organization)
        certificate, key = self._directory / f"{name}.crt", self._directory / f"{name}.key"
        leaf.cert_chain_pems[0].write_to_path(certificate)
        leaf.private_key_pem.write_to_path(key)
        return certificate, key

    def client(self, identity=None):
        tls = ssl.create_default_context(cafile=self.certificate)
        if identity:
            tls.load_cert_chain(*identity)
        return tls
