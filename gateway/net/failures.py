"""What a failed connection means, in words that name the remedy."""

import socket
import ssl

from gateway.errors import Cause, Code, GatewayError
from gateway.settings.endpoint import Endpoint

_HOSTNAME_MISMATCH = (62, 64)  # X509_V_ERR_HOSTNAME_MISMATCH, X509_V_ERR_IP_ADDRESS_MISMATCH
_NOT_TLS = ("WRONG_VERSION_NUMBER", "UNKNOWN_PROTOCOL", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")

_WORDS = {
    Cause.DNS: "has a name that does not resolve. Check the spelling of the host.",
    Cause.PORT_REFUSED: "refused the connection. Check the port, and that the server is running.",
    Cause.UNREACHABLE: "could not be reached. Check the host, the port and any firewall, or try again later.",
    Cause.DROPPED: "closed the connection. Try again.",
    Cause.PROTOCOL: "sent something that its protocol does not allow. Check the host and port, or try again.",
    Cause.PORT_SPEAKS_PLAIN: "does not speak TLS on this port. Set the security to starttls, or use the TLS port.",
    Cause.NO_GREETING: "sent no greeting. If this is a TLS port, set the security to tls; else try again later.",
    Cause.NO_STARTTLS: "does not offer STARTTLS, so no secret was sent. Use its TLS port.",
    Cause.CERTIFICATE_UNTRUSTED: "has an expired or untrusted certificate. Renew it, or give its CA to --ca-file.",
    Cause.CERTIFICATE_MISMATCH: "has a certificate for another name. Use the host name that is on the certificate.",
}


def connection_failure(endpoint: Endpoint, cause: Cause) -> GatewayError:
    message = f"The {endpoint.protocol.upper()} server {endpoint} {_WORDS[cause]}"
    return GatewayError(Code.CONNECTION_FAILED, message, cause=cause)


def cause_of(error: BaseException) -> Cause:
    match error:
        case socket.gaierror():
            return Cause.DNS
        case ConnectionRefusedError():
            return Cause.PORT_REFUSED
        case ssl.SSLCertVerificationError():
            mismatch = error.verify_code in _HOSTNAME_MISMATCH
            return Cause.CERTIFICATE_MISMATCH if mismatch else Cause.CERTIFICATE_UNTRUSTED
        case ssl.SSLError():
            return Cause.PORT_SPEAKS_PLAIN if error.reason in _NOT_TLS else Cause.PROTOCOL
        case ConnectionError():
            return Cause.DROPPED
    return Cause.UNREACHABLE
