"""Kubernetes' CEL functions for IP addresses and CIDRs. Each value travels as its canonical text after a tag."""

import ipaddress

_ADDRESS, _CIDR = b"i", b"c"
_BROADCAST = ipaddress.IPv4Address("255.255.255.255")

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Cidr = ipaddress.IPv4Interface | ipaddress.IPv6Interface


def _parsed(text: str) -> Address:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"{text!r} has a zone, or is an IPv4 address mapped to IPv6")
    return address


def ip(text: str) -> bytes:
    return _ADDRESS + str(_parsed(text)).encode()


def cidr(text: str) -> bytes:
    """It keeps the bits after its prefix."""
    address, _, length = text.partition("/")
    if not length.isdecimal() or length != str(int(length)):
        raise ValueError(f"{text!r} is not a CIDR")
    return _CIDR + str(ipaddress.ip_interface(f"{_parsed(address)}/{length}")).encode()


def address_of(value: bytes | str) -> Address:
    if isinstance(value, str):
        return _parsed(value)
    if value[:1] != _ADDRESS:
        raise ValueError("no such overload")
    return ipaddress.ip_address(value[1:].decode())


def cidr_of(value: bytes | str) -> Cidr:
    tagged = cidr(value) if isinstance(value, str) else value
    if tagged[:1] != _CIDR:
        raise ValueError("no such overload")
    return ipaddress.ip_interface(tagged[1:].decode())


def contains_address(outer: bytes, inner: bytes | str) -> bool:
    return address_of(inner) in cidr_of(outer).network


def contains_cidr(outer: bytes, inner: bytes | str) -> bool:
    wide, narrow = cidr_of(outer).network, cidr_of(inner).network
    return narrow.network_address in wide and narrow.prefixlen >= wide.prefixlen


def is_global_unicast(value: bytes) -> bool:
    """As Go has it, which counts private addresses too."""
    address = address_of(value)
    is_special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not is_special and address != _BROADCAST
