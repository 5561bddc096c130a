"""formulae's scanner, taught R's operators and literals, and to remember positions."""

import re
import unicodedata
from typing import Any

from formulae.scanner import ScanError, Scanner

from formulastan.formula.nodes import Place

OPERATOR = re.compile(r"%in%|%%|%/%|\|\||&&|[&^;]")
NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?")
LITERALS = {
    **dict.fromkeys(["TRUE", "True"], True),
    **dict.fromkeys(["FALSE", "False"], False),
    **dict.fromkeys(["NULL", "None"]),
    "Inf": float("inf"),
}
QUOTED_KINDS = {"`": "BQNAME", "'": "STRING", '"': "STRING"}


class RScanner(Scanner):
    def add_token(self, kind: str, literal: Any = None) -> None:
        super().add_token(kind, literal)
        self.tokens[-1].place = self.place()

    def place(self) -> Place:
        return Place(self.code, self.start, self.current)

    def scan_all(self) -> list[Any]:
        while not self.at_end():
            self.start = self.current
            self.scan_token()
        self.start = self.current
        self.add_token("EOF")
        return list(self.tokens)

    def scan_token(self) -> None:
        character = self.peek()
        if found := OPERATOR.match(self.code, self.current):
            self.current: int = found.end()
            self.add_token("OPERATOR")
        elif found := NUMBER.match(self.code, self.current):
            self.current = found.end()
            self.add_token("LITERAL", float(found[0].rstrip("L")))
        elif character in QUOTED_KINDS:
            self.quoted(character)
        elif continues_name(character) and (character != "." or self.peek_next().isalpha()):
            self.identifier()
        elif character.isspace():
            self.advance()
        else:
            try:
                super().scan_token()
            except ScanError:
                raise self.place().error(
                    f"{character!r} has no meaning here. If it is part of a column's name, "
                    "put the name in backticks."
                ) from None

    def identifier(self) -> None:
        while continues_name(self.peek()):
            self.advance()
        name = self.code[self.start : self.current]
        if name in LITERALS:
            self.add_token("LITERAL", LITERALS[name])
        else:
            self.add_token("IDENTIFIER", name)

    def quoted(self, quote: str) -> None:
        end = self.code.find(quote, self.start + 1)
        if end < 0:
            raise self.place().error(f"This {quote} is never closed. Add the closing {quote}.")
        self.current = end + 1
        self.add_token(QUOTED_KINDS[quote], self.code[self.start + 1 : end])


def continues_name(character: str) -> bool:
    # Marks count too: most Indic and Thai words have vowel signs, which are not letters.
    return bool(character) and (character in "._" or unicodedata.category(character)[0] in "LMN")
