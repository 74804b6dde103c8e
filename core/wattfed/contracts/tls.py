"""This module creates the deployment's own certificate authority (CA) and issues server certificates from it."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_FILE = "authority.pem"
AUTHORITY_LIFETIME = timedelta(days=30 * 365)
# A Raspberry Pi has no battery for its clock, and may be a little behind.
_CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True)
class KeyPair:
    """A `KeyPair` holds a certificate and its private key, both in PEM."""

    certificate: bytes
    key: bytes

    @classmethod
    def from_pem(cls, pem: bytes) -> KeyPair:
        """Parses a certificate and its key. Raises `ValueError` if either is missing or they do not match."""
        certificate, key = x509.load_pem_x509_certificate(pem), _private_key(pem)
        if certificate.public_key() != key.public_key():
            raise ValueError("the key is not the certificate's")
        return _pair(certificate, key)

    @property
    def pem(self) -> bytes:
        return self.certificate + self.key


def create_authority() -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name("wattfed authority")
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    certificate = (
        _certificate(name, name, key, AUTHORITY_LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )
    return _pair(certificate, key)


def issue(authority: KeyPair, hosts: Iterable[str], lifetime: timedelta) -> KeyPair:
    """Issues a server certificate for these host names and IP addresses."""
    key, signer = ec.generate_private_key(ec.SECP256R1()), _private_key(authority.key)
    issuer = x509.load_pem_x509_certificate(authority.certificate).subject
    certificate = (
        _certificate(_name("wattfed server"), issuer, key, lifetime)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, dict.fromkeys(hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return _pair(certificate, key)


def _certificate(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
    )
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _private_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("the key is not an elliptic-curve key")
    return key


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> KeyPair:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return KeyPair(certificate.public_bytes(pem), private)
