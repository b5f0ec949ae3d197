"""The working of a score, as a table that a terminal and a notebook can both show."""

import html
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Working:
    """A score, and a row for each step towards it: a name, a value, and where that comes from."""

    score: float
    rows: list[tuple[str, str, str]]

    def __repr__(self) -> str:
        names, values = (max(len(row[column]) for row in self.rows) for column in (0, 1))
        return "\n".join(
            f"{name:{names}}  {value:>{values}}  {how}" for name, value, how in self.rows
        )

    def _repr_html_(self) -> str:
        # The class tells a notebook not to read dollar signs as mathematics.
        cell = '<td style="text-align: left">{}</td>'
        rows = ("".join(cell.format(html.escape(text)) for text in row) for row in self.rows)
        return f'<table class="tex2jax_ignore"><tr>{"</tr><tr>".join(rows)}</tr></table>'
