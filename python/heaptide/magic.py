"""The `%heaptide` and `%%heaptide` magics."""

import ast
import dataclasses
import functools
import html
import os
import re
from types import CodeType
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

from heaptide import Measure, Profile, Row, _table, objects
from heaptide._cell_page import CellPage, file_of_cell
from heaptide._reader import format_size


def _compile(shell: Any, cell: str) -> tuple[CodeType, CodeType]:
    """The cell's statements, and apart from them its last expression, whose value is shown as usual."""
    source = shell.transform_cell(cell)
    # The blank line stands for the magic's own, so that lines have the numbers that the editor shows.
    source = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + source.lstrip("\n")
    # Some releases of IPython have moved execution_count on to the next cell by now.
    name = shell.compile.cache(source, len(shell.history_manager.input_hist_parsed) - 1)
    statements = shell.transform_ast(shell.compile.ast_parse(source, name))
    has_value = statements.body and isinstance(statements.body[-1], ast.Expr)
    value = ast.Expression(statements.body.pop().value) if has_value else ast.parse("None", mode="eval")
    return shell.compile(statements, name, "exec"), shell.compile(value, name, "eval")


def _name_of_cell(shell: Any, this_cell: str, file: str) -> str | None:
    if file == this_cell:
        return "this cell"
    earlier_cell = shell.compile.format_code_name(file)
    return earlier_cell[1] if earlier_cell else None


def _show(
    shell: Any, measure: Measure, cell_name: str, row_count: int, page: str, notes: list[str], resident: Profile | None
) -> None:
    def in_cell(file: str, line: object, function: str) -> str | None:
        place = f"line {line}" if function == "<module>" else f"line {line} in {function}"
        if file == cell_name:
            return place
        earlier_cell = _name_of_cell(shell, cell_name, file)
        return earlier_cell and f"{earlier_cell} {place}"

    def label(row: Row) -> str:
        return in_cell(file_of_cell(row.file), row.line, row.function) or row.label

    def caller(match: re.Match[str]) -> str:
        return in_cell(os.path.join(os.path.dirname(cell_name), match[1]), match[2], match[3]) or match[0]

    peak, end, allocated = map(format_size, (measure.peak_bytes, measure.end_bytes, measure.allocated_bytes))
    heading = f"peak {peak}, {end} still held, {allocated} allocated in all"
    if resident:
        heading += f"; the lines are of the {format_size(resident.bytes)} that was resident"
    lead = resident or measure.view()
    rows = [
        dataclasses.replace(row, remark=row.remark and re.sub(r"(\S+):(\d+) (\S+)", caller, row.remark))
        for row in lead.top(row_count)
    ]
    cells = _table.cells_of(rows, resident.bytes if resident else measure.peak_bytes, label)
    remarks = _table.as_notes(notes)
    text = "\n".join([f"{heading}\n{_table.as_text(cells)}".rstrip(), *remarks])
    # The page has the notes too.
    below = page if "<iframe" in page else "".join(f"<p>{html.escape(note)}</p>" for note in remarks) + page
    display({"text/plain": text, "text/html": f"<p>{html.escape(heading)}</p>{_table.as_html(cells)}{below}"}, raw=True)


@magics_class
class HeaptideMagics(Magics):
    @magic_arguments("heaptide")
    @argument("--top", type=int, metavar="N", help="how many rows to show")
    @argument("--by", choices=["holder", "type"], default="holder", help="what to list")
    @line_magic("heaptide")
    def holders(self, line: str) -> None:
        """Show who holds the kernel's memory now."""
        options = parse_argstring(self.holders, line)
        print(objects().table(options.top, by=options.by))

    @magic_arguments()
    @argument("--top", type=int, default=10, metavar="N", help="how many lines to show")
    @argument("--current-thread-only", action="store_true", help="leave out what other threads allocate")
    @argument("--no-page", action="store_true", help="show the lines alone, without the report page")
    @cell_magic
    def heaptide(self, line: str, cell: str) -> object:
        """Run the cell, and show its peak memory, the lines that held it, and in a notebook the report page."""
        options = parse_argstring(self.heaptide, line)
        shell: Any = self.shell
        statements, value = _compile(shell, cell)
        namespaces = shell.user_global_ns, shell.user_ns
        measure = Measure(current_thread_only=options.current_thread_only)
        page = CellPage()
        if hasattr(shell, "kernel") and not options.no_page:
            page.start()
        try:
            with measure:
                exec(statements, *namespaces)
                return eval(value, *namespaces)
        finally:
            # A cell that was interrupted or ran out of memory is the one whose figures are wanted most.
            frame = page.finish(functools.partial(_name_of_cell, shell, statements.co_filename))
            notes = page.notes or measure.view().notes
            resident = None if options.current_thread_only else page.resident
            _show(shell, measure, statements.co_filename, max(options.top, 0), frame, notes, resident)
