"""A payer whose values are markers, and the search for them."""

import zlib
from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

from django.db import connection

NAME, IBAN, OLD_NAME = "Zäzilie O'Qwertz", "DE89QZQZ00532013000", "Cecilia Xylophon"
MARKERS = ("qwertz", "qzqz", "xylophon", "1961-07-23")
HEADER = "reference,payer,iban,born,amount"


def places_with_a_marker(*folders):
    """Search every column of every table, and inside every packed file."""
    found = {str(path): path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            for number, record in enumerate(cursor.fetchall()):
                found |= {
                    f"{table}.{column.name}#{number}": value
                    for column, value in zip(cursor.description, record, strict=True)
                }
    return {place.partition("#")[0] for place, value in found.items() if any(one in _as_text(value) for one in MARKERS)}


def _as_text(value):
    if isinstance(value, bytes):
        with suppress(zlib.error):
            value = zlib.decompress(value)
        if value.startswith(b"PK"):
            value = b"".join(ZipFile(BytesIO(value)).read(name) for name in ZipFile(BytesIO(value)).namelist())
        value = value.replace(b"\0", b"")
    return str(value).lower()
