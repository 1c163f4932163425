"""Hiding the passwords of database URLs in any text.

SQLAlchemy's parser takes one bare URL, and ends a password at its first ``@``. People do not
escape their passwords, so these functions find the longest stretch that could be one. Where the
end of a password is in doubt, too much is hidden.
"""

import re

_HIDDEN = "***"
# A URL starts like this. A missing colon or slash is allowed for, since typos get into messages.
_SCHEME = r"[\w+]{2,}(?::?//|:/)"
# A user name may hold an "@" and either spaces or slashes. "[" starts an IPv6 address.
_UP_TO_PASSWORD = re.compile(rf"{_SCHEME}(?!\[)(?:[^:/]*:|[^:/\s][^:\s]*:(?=\S))(?<!@\[:)")
_NEXT_URL = re.compile(r"(?<=[\s'\",;=(])[\w+]{2,}://")
_USER_PARAMETER = re.compile(r"[?&](?:user|username|uid)=[^&\s]*", re.IGNORECASE)
# A secret parameter's value runs to the next parameter. An ODBC string is secret as a whole.
SECRET_PARAMETER = re.compile(
    r"(?P<key>(?:password|passwd|pwd)(?:=|%3D)|odbc_connect=)(?P<value>.*?)(?=&[\w.]+=|$)",
    re.IGNORECASE | re.MULTILINE,
)


def hide_passwords(text: str) -> str:
    """Replace the password of every database URL in a text by ``***``.

    Args:
        text: A URL, or a message that holds any number of them. They need not be valid.

    Returns:
        The text without the passwords. A password in a URL's query has no certain end, so the
        rest of its line may be hidden with it.

    Example:
        >>> hide_passwords("Cannot open postgresql://me@lab:p@ss/word@host/db today.")
        'Cannot open postgresql://me@lab:***@host/db today.'
        >>> hide_passwords("postgresql://host/db?password=secret&user=me")
        'postgresql://host/db?password=***&user=me'
    """
    return "\n".join(_hide_in_authorities(_hide_in_queries(line)) for line in text.split("\n"))


def _hide_in_queries(line: str) -> str:
    shown = ""
    while secret := SECRET_PARAMETER.search(line):
        before, end = line[: secret.start("value")], secret.end()
        # In a repr, the quotation mark that closes the URL ends the password too.
        if opening := re.search(rf"(['\"]){_SCHEME}[^'\"]*$", shown + before):
            closing = re.search(rf"(?<!\\){opening[1]}(?=, \w+=|[,.)]*$)", line[len(before) :])
            end = min(end, len(before) + closing.start()) if closing else end
        shown, line = shown + before + _HIDDEN, line[end:]
    return shown + line


def _hide_in_authorities(line: str) -> str:
    shown = ""
    while user := _UP_TO_PASSWORD.search(line):
        start, end = user.end(), _end_of_url(line, user)
        # An "@" in a query's user name does not end a password, so it is blanked for the search.
        rest = _USER_PARAMETER.sub(lambda match: " " * len(match[0]), line[start:end])
        if "@" in rest:
            shown, line = shown + line[:start] + _HIDDEN, line[start + rest.rindex("@") :]
        elif _parses(line[user.start() : end]):
            # The colon is that of a port, or of a later URL, which is still to be searched.
            resume = line.index("/", user.start())
            shown, line = shown + line[:resume], line[resume:]
        else:  # The host is missing, so nothing tells where the password ends.
            shown, line = shown + line[:start] + _HIDDEN, line[end:]
    return shown + line


def _end_of_url(line: str, user: re.Match[str]) -> int:
    """Return where the line's next URL starts, if the one before it is complete."""
    for following in _NEXT_URL.finditer(line, user.end()):
        url = line[user.start() : following.start()]
        if "@" in line[user.end() : following.start()] or _parses(url):
            return following.start()
    return len(line)


def _parses(text: str) -> bool:
    """Return whether SQLAlchemy can parse the first word of a text as a URL."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        make_url(text.split()[0].rstrip("'\".,:;)"))
    except ArgumentError, ValueError:
        return False
    return True
