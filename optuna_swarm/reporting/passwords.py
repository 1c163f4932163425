"""Keeping the password of a database URL out of sight."""

import re

# The password runs to the last @, since people do not escape those within it.
_IN_AUTHORITY = re.compile(r"(?P<before>://[^:/@\s]*:)(?P<password>.*)(?=@)")
_IN_QUERY = re.compile(
    r"(?P<before>[?&;]\w*(?:password|passwd|pwd)=)(?P<password>[^&;\s'\"]*)", re.IGNORECASE
)


def hide_passwords(text: str) -> str:
    return _IN_AUTHORITY.sub(r"\g<before>***", _IN_QUERY.sub(r"\g<before>***", text))


def with_escaped_password(url: str) -> str:
    """Otherwise the rest of the password is taken for the host, and is shown in errors."""
    for pattern in (_IN_QUERY, _IN_AUTHORITY):
        url = pattern.sub(lambda m: m["before"] + m["password"].replace("@", "%40"), url)
    return url
