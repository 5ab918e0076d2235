"""What is asked, proposed and remembered, and staging a file from a program."""

from datetime import date
from decimal import Decimal

import pytest
from django.core import checks
from django.core.exceptions import ValidationError
from django.core.management import CommandError

from batchjobs.kit.actors import PROGRAM
from staging.api import import_file
from staging.imports import lifecycle
from staging.kinds import kinds
from staging.ledger.models import StagedInvoice
from staging.models import Import
from tests.builders import command

pytestmark = pytest.mark.usefixtures("vendor")


def refusal(path, *options):
    with pytest.raises(CommandError) as caught:
        command("staging_import", "vendor-invoices", path, *options)
    return str(caught.value)


@pytest.mark.parametrize(
    "header",
    [
        "Lieferant;Rechnungs-Nr.;Rechnungsdatum;Betrag;Währung;Valuta",
        "Fournisseur;N° de facture;Date de facture;Montant TTC;Devise;Échéance",
        "Proveedor;Nº Factura;Fecha;Importe;Moneda;Vencimiento",
        "Leverancier;Factuurnummer;Factuurdatum;Bedrag;Valuta;Vervaldatum",
        "Fornitore;N. fattura;Data fattura;Importo;Valuta;Scadenza",
        "Fornecedor;Número da fatura;Data de emissão;Valor;Moeda;Vencimento",
    ],
)
def test_the_usual_headers_of_other_languages(file, header):
    import_file("vendor-invoices", file("V1;7;14.03.2026;1.234,50;CHF;15.04.2026", header=header))
    stored = StagedInvoice.objects.values_list("vendor", "invoice_number", "invoice_date", "amount", "currency").get()
    assert stored == ("V1", "7", date(2026, 3, 14), Decimal("1234.50"), "CHF")


def test_a_program_has_the_commands_options_and_gets_what_it_prints(file):
    path = file(
        "V9,1,2026-03-02,10.00,C", ",2,2026-03-02,4.00,D", ",3,soon,1.00,C", header="Who,Invoice,Date,Amount,Side"
    )
    options = {"map": {"vendor": "Who"}, "sign": "Side=D", "fill_down": "vendor", "currency": "EUR"}
    tried = import_file("vendor-invoices", str(path), **options, create_vendors=True, expect_total=7, dry_run=True)
    flags = ["--map", "vendor=Who", "--sign", "Side=D", "--fill-down", "vendor", "--currency", "EUR", "--dry-run"]
    assert tried == command("staging_import", "vendor-invoices", path, *flags, "--create-vendors", "--json")
    assert "Line 4: INVALID_VALUE: Column" in command("staging_import", "vendor-invoices", path, *flags)
    assert (tried["totals"], Import.objects.count()) == ({"EUR": "7.00"}, 0)
    assert import_file("vendor-invoices", path, **options)["import"] == Import.objects.get().pk
    for wrong, message in (({}, "imported on"), ({"curency": "EUR"}, "--curency does not apply")):
        with pytest.raises(ValidationError, match=message):
            import_file("vendor-invoices", path, **options, **wrong)


def test_a_repeat_is_asked_about_with_the_other_questions(file):
    path = file("V1,1,03/04/2026,10.00,EUR")
    import_file("vendor-invoices", path, date_order="dmy")
    assert "--again" in (message := refusal(path)) and "--date-order" in message


def test_a_confirmed_mapping_is_offered_again_and_never_used_unasked(file):
    header = "Who,Invoice,Date,Sum A,Sum B,Currency"
    first = import_file(
        "vendor-invoices", file("V1,1,2026-03-02,1.00,2.00,EUR", header=header), map=["vendor=Who", "amount=Sum A"]
    )
    second = file("V1,2,2026-03-02,3.00,4.00,EUR", header=header)
    assert f"(import {first['import']}) had the same headers" in (message := refusal(second))
    assert message.endswith('--map vendor=Who --map "amount=Sum A"')
    lifecycle.withdraw(first["import"], "The wrong column", by=PROGRAM)
    assert "had the same headers" not in refusal(second)


def test_a_file_that_reads_otherwise_than_its_like_is_a_question(file):
    header = "Vendor,Invoice,Date,Amount,Payable,Currency"
    import_file("vendor-invoices", file("V1,1,2026-03-02,1.00,2.00,EUR", header=header), mapping={"amount": "Payable"})
    second = file("V1,2,2026-03-02,3.00,4.00,EUR", header=header)
    assert refusal(second).endswith("--map amount=Payable")
    assert import_file("vendor-invoices", second, mapping={"amount": "Amount"})["totals"] == {"EUR": "3.00"}


def test_a_kinds_flag_cannot_have_the_name_of_an_option(monkeypatch):
    monkeypatch.setattr(kinds["vendor-invoices"].code, "import_flags", {"user": "Sign the rows."})
    assert "staging.E008" in [message.id for message in checks.run_checks(tags=["batchjobs"])]
