"""Small files, and what the reader makes of them."""

from dataclasses import dataclass
from datetime import date

import pytest
import xlsxwriter
import xlwt

from batchjobs.kit.refusals import Refusal
from staging.mapping.reading import read_table
from staging.readers import Column, ReadOptions, Table

INVOICE = [
    Column("vendor", synonyms=("supplier", "vendor name"), max_length=40),
    Column("invoice_number", "identifier", synonyms=("invoice no", "invoice")),
    Column("invoice_date", "date", synonyms=("date",)),
    Column("amount", "money", synonyms=("value", "gross", "total"), max_digits=14, decimal_places=3),
    Column("currency", "currency", required=False),
    Column("description", required=False),
]
HEADER = "vendor,invoice_number,invoice_date,amount\n"
FIRST = "Acme,A1,2026-01-15,10.00\n"
SECOND = "Bolt,B2,2026-01-16,20.50\n"
TITLES = ["Vendor", "Invoice number", "Invoice date", "Amount"]


@dataclass
class Result:
    table: Table
    names: list
    records: list

    def __getitem__(self, field):
        return [values[self.names.index(field)] for _, values, _ in self.records]

    @property
    def lines(self):
        return [line for line, _, _ in self.records]

    @property
    def problems(self):
        return [(line, problem.field) for line, _, problems in self.records for problem in problems]

    @property
    def messages(self):
        return " ".join(problem.message for _, _, problems in self.records for problem in problems)

    @property
    def skipped(self):
        return [(each.line, each.reason) for each in self.table.skipped]

    @property
    def warnings(self):
        return " ".join(self.table.warnings)


def read(folder, content, columns=INVOICE, readers=(), **options):
    """Content is text, bytes, or the path of a file. The name never tells the format."""
    path = content
    if isinstance(content, str | bytes):
        path = folder / "upload.xls"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_table(path, columns, ReadOptions(**{"fallback_currency": "EUR", **options}), readers)
    result = Result(table, [column.name for column in columns], list(table.records()))
    assert table.lines == len(result.records)
    return result


def refusal(folder, content, columns=INVOICE, **options):
    with pytest.raises(Refusal) as caught:
        read(folder, content, columns, **options)
    return str(caught.value)


def with_amounts(*amounts, currency=""):
    lines = [f"Acme;A{index};2026-01-15;{amount};{currency}\n" for index, amount in enumerate(amounts)]
    return "vendor;invoice_number;invoice_date;amount;currency\n" + "".join(lines)


def with_dates(*dates):
    return HEADER + "".join(f'Acme,A{index},"{text}",1.00\n' for index, text in enumerate(dates))


def xlsx(folder, sheets, hidden=(), adjust=None, **settings):
    path = folder / "book.csv"
    with xlsxwriter.Workbook(
        path, {"default_date_format": "dd/mm/yyyy", "strings_to_formulas": False} | settings
    ) as book:
        for name, rows in (sheets if isinstance(sheets, dict) else {"Invoices": sheets}).items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
            if name in hidden:
                sheet.hide()
            if adjust:
                adjust(sheet)
    return path


def xls(folder, rows, adjust=None):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Invoices")
    date_style = xlwt.easyxf(num_format_str="DD/MM/YYYY")
    for index, row in enumerate(rows):
        for position, value in enumerate(row):
            if value is not None:
                sheet.write(index, position, value, *([date_style] if isinstance(value, date) else []))
    if adjust:
        adjust(sheet)
    book.save(folder / "book.dat")
    return folder / "book.dat"
