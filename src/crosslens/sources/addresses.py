"""Tells the public internet from the addresses that a feed must not be able to reach."""

import ipaddress

_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")  # NAT64, whose last 32 bits are an IPv4 address


def is_public(text: str) -> bool:
    """Say whether an IP address is one that anyone on the internet could reach."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address.ipv4_mapped or address in _TRANSLATED:
            address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        elif address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)
