"""Showing names that come from a file system."""

import re


def valid_text(text: str) -> str:
    r"""The text with each byte of a file name that is not UTF-8 written as an escape, such as `\xe9`."""
    return re.sub("[\udc80-\udcff]", lambda found: f"\\x{ord(found[0]) - 0xDC00:02x}", text)


def one_line(text: str) -> str:
    """`valid_text`, with escapes also for line breaks and the characters that control a terminal."""
    return re.sub("[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], valid_text(text))
