"""Names and subjects cut to size, so that the cut shows and misleads nobody."""

from gateway.content.headers import Person, show_person

_LONGEST_ADDRESS = 254


def shorten(text: str, longest: int) -> str:
    """The middle goes, since the end of a file name or an address says what it is."""
    return text if len(text) <= longest else f"{text[: longest - 30]}[…]{text[-27:]}"


def list_people(people: list[Person], most: int, longest_name: int) -> str:
    """A long name is shortened by itself, so that it cannot push its address out of sight."""
    shown = [show_person((shorten(name, longest_name), shorten(at, _LONGEST_ADDRESS))) for name, at in people[:most]]
    if len(people) > most:
        shown.append(f"and {len(people) - most} more")
    return ", ".join(shown)
