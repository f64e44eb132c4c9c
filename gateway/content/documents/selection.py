"""Keeps, of a file's pieces, the pages, the sheet or the rows that were asked for."""

from collections.abc import Iterable, Iterator

from gateway.content.documents.driver import Piece, Refusal
from gateway.content.documents.output import TOP_ROWS, Extent, Note, Row, Section, Wanted

Pieces = Iterable[tuple[str, Piece]]


class WantedPieces:
    """The wanted pieces. Once they have all been taken, `refusal` says why there were none, if that is known."""

    def __init__(self, pieces: Pieces, wanted: Wanted) -> None:
        self._pieces, self._wanted = pieces, wanted
        self._page_count = 0
        self._last_rows: dict[str, int] = {}
        self._found = self._has_gap = False

    def __iter__(self) -> Iterator[tuple[str, Piece]]:
        if not self._wanted.is_part:
            yield from self._pieces
            return
        pieces = self._sections() if self._wanted.rows is None else self._rows(self._wanted.rows)
        for piece in pieces:
            yield "", piece

    @property
    def refusal(self) -> Refusal | None:
        wanted, sheets = self._wanted, self._last_rows
        if self._found or self._has_gap or not wanted.is_part:
            return None
        if wanted.pages is not None:
            if self._page_count:
                return Refusal(f"There is no such page: pages go from 1 to {self._page_count}.")
            return Refusal("This file has no numbered pages. Use find or offset, or member for a file inside it.")
        if not sheets:
            return Refusal("This file has no sheets or rows. Use find or offset, or member for a file inside it.")
        if not any(map(wanted.has_sheet, sheets)):
            return Refusal("There is no such sheet. These are the sheets:", tuple(sheets))
        last = max(row for name, row in sheets.items() if wanted.has_sheet(name))
        return Refusal("Those rows are empty." + f" The last row is {last}." * bool(last))

    def _sections(self) -> Iterator[Piece]:
        wanted, inside, past = self._wanted, False, False
        for _, piece in self._pieces:
            if isinstance(piece, Section):
                self._see(piece)
                if wanted.pages is not None:
                    inside = piece.page is not None and piece.page in wanted.pages
                    past = (piece.page or 0) >= wanted.pages.stop
                else:
                    inside = piece.sheet is not None and wanted.has_sheet(piece.sheet)
                    past = self._found and piece.sheet is not None and not inside
                if past:
                    return
                self._found = self._found or inside
            if inside or isinstance(piece, Extent | Note):
                yield self._see(piece)

    def _rows(self, numbers: range) -> Iterator[Piece]:
        """The rows of the first sheet that has any of them, after its header. A hidden sheet must be named."""
        sheet: Section | None = None
        top: list[Row] = []
        for _, piece in self._pieces:
            if isinstance(piece, Extent | Note):
                yield self._see(piece)
            elif isinstance(piece, Section):
                self._see(piece)
                if self._found:
                    return
                is_wanted = piece.sheet is not None and self._wanted.has_sheet(piece.sheet)
                sheet, top = piece if is_wanted and (self._wanted.sheet or not piece.hidden) else None, []
            elif isinstance(piece, Row) and sheet:
                if piece.number in numbers:
                    if not self._found:
                        yield sheet
                        yield from _header(top)
                    self._found = True
                    yield piece
                elif piece.number < numbers.start and len(top) < TOP_ROWS:
                    top.append(piece)
                if self._found and piece.number >= numbers[-1]:
                    return

    def _see(self, piece: Piece) -> Piece:
        """Remember what a refusal would have to say."""
        if isinstance(piece, Extent):
            self._page_count = piece.page_count or 0
            self._last_rows.update(piece.sheets)
        elif isinstance(piece, Section):
            self._page_count = max(self._page_count, piece.page or 0)
            if piece.sheet is not None:
                self._last_rows.setdefault(piece.sheet, 0)
        elif isinstance(piece, Note):
            self._has_gap = self._has_gap or piece.is_gap
        return piece


def _header(top: list[Row]) -> list[Row]:
    """The first row that fills most of the columns. Those above it are titles."""
    filled = [row.filled or sum(map(bool, row.text.split("\t"))) for row in top]
    return [row for row, count in zip(top, filled, strict=True) if 2 * count > max(filled)][:1]
