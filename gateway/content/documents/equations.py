"""Office equations (OMML) on one line: `1/3`, `(a+b)/2`, `x²`, `√(x+1)`."""

import re

from gateway.content.documents.markup import Element, attribute, child, name_of
from gateway.content.marks import lowered, raised

_ONE_TERM = re.compile(r"[\w.,]*|\([^()]*\)")
_STRUCTURES = frozenset({"f", "nary", "sSup", "sSub", "sSubSup", "rad"})


def equation(element: Element | None) -> str:
    if element is None:
        return ""
    name = name_of(element)

    def part(role: str) -> str:
        return equation(child(element, role))

    def each(role: str) -> list[str]:
        return [equation(found) for found in element.iterchildren(f"{{*}}{role}")]

    def setting(key: str, default: str) -> str:
        found = child(element, f"{name}Pr/{key}")
        return default if found is None else attribute(found, "val") or equation(found)

    match name:
        case "t":
            return str(element.text or "")
        case "f" if setting("type", "") == "noBar":
            return f"{part('num')}; {part('den')}"
        case "f":
            return f"{_term(part('num'))}/{_term(part('den'))}"
        case "sSup" | "sSub" | "sSubSup":
            return _term(part("e")) + lowered(part("sub")) + raised(part("sup"))
        case "sPre":
            return lowered(part("sub")) + raised(part("sup")) + part("e")
        case "rad":
            return f"{raised(part('deg'))}√({part('e')})"
        case "nary":
            return f"{setting('chr', '∫')}{lowered(part('sub'))}{raised(part('sup'))} {part('e')}"
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(each("e")) + setting("endChr", ")")
        case "func":
            argument = part("e")
            return part("fName") + (argument if argument.startswith("(") else f"({argument})")
        case "limLow":
            return part("e") + lowered(part("lim"))
        case "limUpp":
            return part("e") + raised(part("lim"))
        case "acc":
            return part("e") + setting("chr", "\u0302")
        case "bar":
            return _term(part("e")) + "\u0305"
        case "m":
            return f"[{'; '.join(each('mr'))}]"
        case "mr":
            return ", ".join(each("e"))
        case "eqArr":
            return "; ".join(each("e"))
        case "oMathPara":
            return "\n".join(each("oMath"))
    return "" if name == "del" or name.endswith("Pr") else _sequence(element)


def _sequence(parent: Element) -> str:
    """Write an element's terms side by side. A space keeps 2 and 1/3 from reading as 21/3."""
    text, before = "", ""
    for element in parent:
        if piece := equation(element):
            name = name_of(element)
            touching = text[-1:].isalnum() and piece[0].isalnum()
            joins_figures = text[-1:].isdigit() and piece[0].isdigit() and _STRUCTURES & {name, before}
            text += f" {piece}" if joins_figures or (touching and "f" in (name, before)) else piece
            before = name
    return text


def _term(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"
