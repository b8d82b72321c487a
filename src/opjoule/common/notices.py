"""A warning as a value. Programs branch on its code and fields, and never on its words."""

from typing import Any


class Notice(str):
    """The sentence that users read, which is also how JSON holds it."""

    code: str
    fields: dict[str, Any]

    def __new__(cls, code: str, sentence: str, /, **fields: Any) -> "Notice":
        notice = super().__new__(cls, sentence)
        notice.code, notice.fields = code, fields
        return notice

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], dict[str, Any]]:
        return (self.code, str(self)), self.fields
