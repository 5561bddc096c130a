"""Lays Stan text out, so that templates need not mind indentation or line length."""

import textwrap

WIDTH = 96
INDENT = "  "


def comment_text(text: object) -> str:
    """The user's words on one line, so that they cannot leave their comment."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def indented(text: str) -> str:
    lines: list[str] = []
    depth, is_continued = 0, False
    for line in map(str.strip, text.splitlines()):
        code = line.partition("//")[0].rstrip()
        if not line:
            if lines and lines[-1] and not lines[-1].endswith("{"):
                lines.append("")
            continue
        if code.startswith("}"):
            depth -= 1
            if not lines[-1]:
                lines.pop()
        margin = INDENT * (depth + 2 * is_continued)
        lines += wrapped(line, code, margin, INDENT * (depth + 2))
        depth += code.endswith("{")
        is_continued = bool(code) and not code.endswith((";", "{", "}")) if code else is_continued
    return "\n".join(lines).strip() + "\n"


def wrapped(line: str, code: str, margin: str, continuation: str) -> list[str]:
    if len(margin + line) <= WIDTH:
        return [margin + line]
    note = line.partition("//")[2].strip()
    lines = textwrap.wrap(
        note, WIDTH, initial_indent=f"{margin}// ", subsequent_indent=f"{margin}// "
    )
    while len(margin + code) > WIDTH and (cut := best_break(code, WIDTH - len(margin))):
        lines.append(margin + code[:cut])
        code, margin = code[cut + 1 :], continuation
    return [*lines, margin + code] if code else lines


def best_break(code: str, room: int) -> int | None:
    """The last of the least nested spaces that follow a comma or precede an operator."""
    choices, nesting = [], 0
    for position, character in enumerate(code[:room]):
        nesting += (character in "([") - (character in ")]")
        if character == " " and position > 8:
            following = code[position + 1 :].partition(" ")[0]
            if code[position - 1] in ",|" or following in ("+", "-", "?", ":", "=", "*", "/", "&&"):
                choices.append((-nesting + 0.5 * (following not in "*/="), position))
    return max(choices)[1] if choices else None
