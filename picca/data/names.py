"""When two class names are one name."""

import re
import unicodedata

_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u02bc`\u201c\u201d\u2010\u2013\u2014_", "''''\"\"--- ")


def spelling(name: str) -> str:
    """A key that is equal for two ways to write one name, such as `Sea_Grape` and `sea grape`."""
    visible = (char for char in unicodedata.normalize("NFKC", name) if unicodedata.category(char) != "Cf")
    plain = " ".join("".join(visible).translate(_PLAIN_PUNCTUATION).casefold().split())
    if number := re.fullmatch(r"0*(\d+)(?:\.0+)?", plain):
        return number[1]
    return re.sub(r"(?<=\w)-(?=\w)", " ", plain)
