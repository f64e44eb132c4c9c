"""Finds the elements that a CSS selector matches, at a cost that is linear in the page for each of its parts.

Rules:
- lexbor, which backtracks, is asked only for one tag, attribute or state at a time. Combinators, `:has()` and the
  like are worked out here, on whole sets of elements.
- All work is counted. Past the page's budget, `TooComplex` is raised.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from tinycss2.nth import parse_nth

from gateway.content.html.values import Token, significant, split_at_commas

Elements = dict[int, LexborNode]
"""By `mem_id`, since nodes compare by their HTML."""

# A step is about one visit to an element. The budget grows with the page, so a small mail is always cheap.
_LEAST_STEPS, _STEPS_PER_CHARACTER, _MOST_STEPS = 50_000, 15, 2_000_000
_ID, _CLASS, _TAG = 1 << 40, 1 << 20, 1  # specificities
_NEVER = frozenset(
    {"hover", "active", "focus", "focus-within", "focus-visible", "visited", "target", "host", "invalid", "autofill"}
    | {"before", "after", "first-letter", "selection", "placeholder", "marker", "backdrop", "file-selector-button"}
)
_ALWAYS = frozenset({"first-line", "defined"})  # a first line may be all of the text
_POSITIONS = re.compile(r"(first|last|only|nth|nth-last)-(child|of-type)")


class TooComplex(Exception):
    """Matching this page's selectors would take too long."""


class Invalid(Exception):
    """A browser would drop the rule that has this selector."""


class Match(NamedTuple):
    elements: Elements
    specificity: int


class Matcher:
    def __init__(self, tree: LexborHTMLParser, size: int, *, quirks: bool) -> None:
        """`size` is the page's length. In quirks mode, classes and ids match in any case."""
        self._tree = tree
        self._scan_cost = size // 400 + 20
        self._fold: Callable[[str], str] = str.lower if quirks else str
        self._steps_left = min(_LEAST_STEPS + _STEPS_PER_CHARACTER * size, _MOST_STEPS)
        self._asked: dict[str, Elements] = {}
        self._descendants: dict[int, tuple[Elements, Elements]] = {}  # holds on to the first, whose id is the key

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooComplex

    def match_list(self, tokens: Sequence[Token], outer: Match | None) -> list[Match]:
        """Match each selector of a rule. `outer` is the match of the rule in which this one is nested."""
        found = []
        for selector in split_at_commas(tokens):
            is_relative = outer and not any("&" in token.serialize() for token in selector)
            found.append(self._complex(selector, outer, start=outer if is_relative else None))
        return found

    def union(self, matches: Sequence[Match]) -> Match:
        elements: Elements = {}
        for match in matches:
            self.spend(len(match.elements))
            elements |= match.elements
        return Match(elements, max((match.specificity for match in matches), default=0))

    def _complex(self, tokens: Sequence[Token], outer: Match | None, start: Match | None = None) -> Match:
        """Match one selector, left to right: the elements that match so far decide which of the next compound's do."""
        steps = _steps(tokens)
        if start is None:
            if steps[0][0] != " ":
                raise Invalid
            start = self._compound(steps.pop(0)[1], outer)
        elements, specificity = start
        for combinator, compound in steps:
            own = self._compound(compound, outer)
            elements = self._following(own.elements, combinator, elements) if elements else {}
            specificity += own.specificity
        return Match(elements, specificity)

    def _having(self, tokens: Sequence[Token], outer: Match | None) -> Match:
        """Match the selector inside `:has()`, from right to left."""
        elements, specificity = None, 0
        for combinator, compound in reversed(_steps(tokens)):
            own = self._compound(compound, outer)
            elements = self._leading(
                own.elements if elements is None else self._both(own.elements, elements), combinator
            )
            specificity += own.specificity
        return Match(elements or {}, specificity)

    def _following(self, candidates: Elements, combinator: str, earlier: Elements) -> Elements:
        """The candidates that stand after one of `earlier` as the combinator says."""
        if combinator == " ":
            return candidates and self._both(candidates, self._inside(earlier))
        found: Elements = {}
        leads_there = dict.fromkeys(earlier, True)
        for key, candidate in candidates.items():
            node, path = self._neighbour(candidate, combinator), []
            while combinator == "~" and node is not None and node.mem_id not in leads_there:
                path.append(node.mem_id)
                node = self._neighbour(node, combinator)
            is_match = node is not None and leads_there.get(node.mem_id, False)
            leads_there.update(dict.fromkeys(path, is_match))
            if is_match:
                found[key] = candidate
        self.spend(len(earlier))
        return found

    def _inside(self, ancestors: Elements) -> Elements:
        if id(ancestors) not in self._descendants:
            found: Elements = {}
            for key, ancestor in ancestors.items():
                if key not in found:
                    own = {node.mem_id: node for node in islice(ancestor.traverse(), 1, None)}
                    self.spend(1 + len(own))
                    found |= own
            self._descendants[id(ancestors)] = ancestors, found
        return self._descendants[id(ancestors)][1]

    def _leading(self, later: Elements, combinator: str) -> Elements:
        """The elements that stand before one of `later` as the combinator says."""
        found: Elements = {}
        for element in later.values():
            node = self._neighbour(element, combinator)
            while node is not None and node.mem_id not in found:
                found[node.mem_id] = node
                node = self._neighbour(node, combinator) if combinator in " ~" else None
        return found

    def _neighbour(self, node: LexborNode, combinator: str) -> LexborNode | None:
        """The parent, or the element before."""
        found = node.parent if combinator in " >" else node.prev
        self.spend(2)
        while found is not None and not found.is_element_node:
            found = found.prev
            self.spend(1)
        return found

    def _compound(self, tokens: list[Token], outer: Match | None) -> Match:
        elements, specificity = None, 0
        rest = tokens[::-1]
        while rest:
            own = self._simple(rest, outer)
            elements = own.elements if elements is None else self._both(elements, own.elements)
            specificity += own.specificity
        return Match(elements or {}, specificity)

    def _simple(self, rest: list[Token], outer: Match | None) -> Match:
        """Takes one simple selector from `rest`, which is reversed."""
        token = rest.pop()
        if token.type == "ident":
            return Match(self._tags.get(token.lower_value, {}), _TAG)
        if token.type == "hash" and token.is_identifier:
            return Match(self._names.get("#" + self._fold(token.value), {}), _ID)
        if token.type == "[] block":
            return Match(self._ask(token.serialize()), _CLASS)
        if token == "*":
            return Match(self._ask("*"), 0)
        if token == "&":
            return outer or Match(self._ask(":root"), 0)
        if token == "." and rest and rest[-1].type == "ident":
            return Match(self._names.get("." + self._fold(rest.pop().value), {}), _CLASS)
        if token == ":" and rest[1:] and rest[-1] == ":":
            rest.pop()
        if token == ":" and rest and rest[-1].type == "ident":
            return Match(self._state(rest.pop().lower_value), _CLASS)
        if token == ":" and rest and rest[-1].type == "function":
            return self._function(rest.pop(), outer)
        raise Invalid

    def _state(self, name: str) -> Elements:
        if name in _NEVER or name.startswith("-webkit-"):
            return {}
        if position := _POSITIONS.fullmatch(name):
            first, last = (self._at(0, 1, position[2], from_end) for from_end in (False, True))
            return {"first": first, "last": last}.get(position[1], self._both(first, last))
        if not re.fullmatch("[a-z-]+", name):
            raise Invalid
        return self._ask("*" if name in _ALWAYS else f":{name}")

    def _function(self, function: Token, outer: Match | None) -> Match:
        name, selectors = function.lower_name, split_at_commas(function.arguments)
        if name == "has":
            return self.union([self._having(selector, outer) for selector in selectors])
        if name in ("is", "where", "not"):
            matches = []
            for selector in selectors:
                try:
                    matches.append(self._complex(selector, outer))
                except Invalid:
                    if name == "not":  # the other two forgive
                        raise
            elements, specificity = self.union(matches)
            if name == "not":
                self.spend(len(self._ask("*")))
                elements = {key: node for key, node in self._ask("*").items() if key not in elements}
            return Match(elements, 0 if name == "where" else specificity)
        if (position := _POSITIONS.fullmatch(name)) and (formula := _formula(function.arguments)):
            return Match(self._at(*formula, position[2], position[1] == "nth-last"), _CLASS)
        if name in ("lang", "dir"):
            wanted = "".join(token.serialize() for token in significant(function.arguments))
            marked = self._ask(f"[{name}|={wanted} i]")
            return Match(marked | self._following(self._ask("*"), " ", marked), _CLASS)
        raise Invalid

    def _at(self, step: int, first: int, among: str, from_end: bool) -> Elements:
        """The elements whose place among their siblings is `first`, or that and any multiple of `step`."""
        key = f"{step} {first} {among} {from_end}"
        if key not in self._asked:
            everything = self._ask("*")
            self.spend(3 * len(everything))
            found = self._asked[key] = {}
            counts: dict[object, int] = defaultdict(int)
            for node in reversed(everything.values()) if from_end else everything.values():
                group = (node.parent and node.parent.mem_id, among == "of-type" and node.tag)
                counts[group] += 1
                past = counts[group] - first
                if past == 0 or (step and past % step == 0 and past // step > 0):
                    found[node.mem_id] = node
        return self._asked[key]

    def _both(self, one: Elements, other: Elements) -> Elements:
        fewer, more = sorted((one, other), key=len)
        self.spend(len(fewer) // 4)
        return {key: node for key, node in fewer.items() if key in more}

    def _ask(self, selector: str) -> Elements:
        if selector not in self._asked:
            try:
                self._asked[selector] = {node.mem_id: node for node in self._tree.css(selector)}
            except SelectolaxError:
                raise Invalid from None
            self.spend(self._scan_cost + len(self._asked[selector]))
        return self._asked[selector]

    @cached_property
    def _tags(self) -> dict[str, Elements]:
        found: dict[str, Elements] = defaultdict(dict)
        for key, node in self._ask("*").items():
            found[node.tag or ""][key] = node
        return found

    @cached_property
    def _names(self) -> dict[str, Elements]:
        """The elements of each `.class` and `#id`."""
        found: dict[str, Elements] = defaultdict(dict)
        for key, node in self._ask("[class]").items():
            for name in self._fold(node.attrs.get("class") or "").split():
                found["." + name][key] = node
        for key, node in self._ask("[id]").items():
            found["#" + self._fold(node.id or "")][key] = node
        return found


def _steps(tokens: Sequence[Token]) -> list[tuple[str, list[Token]]]:
    """Each compound selector with the combinator before it, which is a space if none was written."""
    steps: list[tuple[str, list[Token]]] = []
    combinator: str | None = " "
    for token in tokens:
        if token.type == "whitespace":
            combinator = combinator or " "
        elif token.type == "literal" and token.value in (">", "+", "~"):
            if combinator not in (None, " "):
                raise Invalid
            combinator = token.value
        elif combinator:
            steps.append((combinator, [token]))
            combinator = None
        else:
            steps[-1][1].append(token)
    if not steps or combinator not in (None, " "):
        raise Invalid
    return steps


def _formula(tokens: Sequence[Token]) -> tuple[int, int] | None:
    try:
        formula: tuple[int, int] | None = parse_nth(tokens)
    except (AttributeError, StopIteration, ValueError):  # tinycss2 trips over one that ends early
        return None
    return formula
