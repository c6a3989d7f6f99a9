"""Passwords and tokens inside addresses. None is shown or stored."""

import re

_USER = re.compile(r"(?<=\w://)(?!/)\S*@")  # up to the last @, since a password may hold one, or a slash
_PARAMETER = re.compile(r"(?i)([?&;][\w-]*(?:password|passwd|pwd|token|secret|key|sig|signature)=)[^&;\s]+")


def without_credentials(text: str) -> str:
    return _PARAMETER.sub(r"\1***", _USER.sub("", text))


def holds_credentials(text: str) -> bool:
    """A user's name alone, as in ssh://git@host, is none."""
    return any(":" in user or text.startswith("http") for user in _USER.findall(text)) or bool(
        "://" in text and _PARAMETER.search(text)
    )
