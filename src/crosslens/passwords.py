"""Keeps a database's password out of messages."""

import re

SECRET_PARAMETERS = ("password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key")
_SECRET = re.compile(rf"(?i)(postgres[\w+]*:/+[^:@/\s]*:).*(?=@)|((?:{'|'.join(SECRET_PARAMETERS)})=)[^&\s]*")


def without_secrets(text: str) -> str:
    """Mask what may be a password, in a text that may hold an address."""
    return _SECRET.sub(lambda match: f"{match[1] or match[2]}***", text)
