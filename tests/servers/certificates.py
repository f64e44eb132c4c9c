"""A throwaway certificate authority, and one server certificate from it."""

import ssl

import trustme

from tests.servers.ports import HOST, LOOPBACK


class Authority:
    """`file` is what to trust. `server_file` holds the key and the chain, for the given names."""

    def __init__(self, folder, names=(HOST, LOOPBACK)):
        self.issuer = trustme.CA()
        self.file = folder / "ca.pem"
        self.server_file = folder / "server.pem"
        self.issuer.cert_pem.write_to_path(self.file)
        self.issuer.issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(self.server_file)
        self.client_context = ssl.create_default_context(cafile=self.file)
        self.server_context = self.context_for(*names)

    def context_for(self, *names, **certificate_options):
        """A server's context. Another name, or `not_after` in the past, makes one that clients must refuse."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.issuer.issue_cert(*names, **certificate_options).configure_cert(context)
        return context
