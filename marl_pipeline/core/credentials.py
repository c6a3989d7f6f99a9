"""Passwords and tokens inside addresses. None is shown or stored."""

import re

# A password may hold an @, a slash or a space. What follows a port, though, is a path.
_USER = re.compile(r"(?<=\w://)(?:[^\s/:@\[]*:(?!\d+(?:[/?\s]|$))(?:\S+ )??\S*@|[^\s/]*@)")
_NAMES = "password|passwd|pwd|token|secret|sig|signature|api_?key|access_?key"
_PARAMETER = re.compile(rf"(?i)((?:[?&;=]|%3B)(?:\w+[_-])*(?:{_NAMES})(?:=|%3D))(?:(?!%3B)[^&;\s])+")


def without_credentials(text: str) -> str:
    return _PARAMETER.sub(r"\1***", _USER.sub("", text))


def holds_credentials(text: str) -> bool:
    """A user's name alone, as in ssh://git@host, is none."""
    return any(":" in user or text.startswith("http") for user in _USER.findall(text)) or bool(
        "://" in text and _PARAMETER.search(text)
    )
