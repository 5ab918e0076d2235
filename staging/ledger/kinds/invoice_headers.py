"""What other systems call the columns of an invoice: in English, German, French, Spanish, Dutch, Italian, Portuguese.

A title that could also mean something else, such as a net amount or a due date, is not listed. Such a column can only
be proposed, for a person to confirm.
"""

from staging.ledger.kinds.common import names

SYNONYMS = {
    "vendor": names(
        "supplier, vendor account, vendor name, vendor no, supplier name, supplier account, supplier no",
        "payee, creditor",
        "Lieferant, Lieferantenname, Lieferantennummer, Kreditor, Kreditorennummer, Kreditorenname, Rechnungssteller",
        "fournisseur, nom du fournisseur, nom fournisseur, code fournisseur, compte fournisseur",
        "proveedor, nombre del proveedor, nombre proveedor, código proveedor, acreedor",
        "leverancier, leveranciersnaam, leveranciersnummer, naam leverancier, crediteur, crediteurnummer",
        "fornitore, nome fornitore, codice fornitore",
        "fornecedor, nome do fornecedor, código do fornecedor",
    ),
    "invoice_number": names(
        "invoice no, invoice, inv no, transaction number, document number",
        "Rechnungsnummer, Rechnungs-Nr., Rechnung Nr., Rechnung, Re-Nr., Rg-Nr., Belegnummer, Beleg-Nr.",
        "numéro de facture, numéro facture, n° de facture, n° facture, no de facture, no facture, facture n°, facture",
        "número de factura, número factura, nº de factura, nº factura, n° factura, núm. factura, factura",
        "factuurnummer, factuurnr., factuur",
        "numero fattura, numero di fattura, n. fattura, nr. fattura, num. fattura, numero documento, fattura",
        "número da fatura, número de fatura, número fatura, nº da fatura, nº fatura, n° fatura, fatura, nota fiscal",
    ),
    "invoice_date": names(
        "date, inv date, document date, payment date, date settled, date paid, transaction date",
        "Rechnungsdatum, Belegdatum, Re-Datum, Datum",
        "date de facture, date facture, date de la facture, date de facturation",
        "fecha de factura, fecha factura, fecha de la factura, fecha de emisión, fecha",
        "factuurdatum",
        "data fattura, data della fattura, data documento, data",
        "data da fatura, data fatura, data de emissão",
    ),
    "amount": names(
        "invoice amount, value, payment value, payment amount, distribution amount, total, total amount, gross",
        "gross amount",
        "Betrag, Rechnungsbetrag, Bruttobetrag, Betrag brutto, Brutto, Gesamtbetrag",
        "montant, montant TTC, total TTC, montant total",
        "importe, importe total, total factura, monto",
        "bedrag, factuurbedrag, totaalbedrag, bedrag incl. btw, totaal",
        "importo, importo totale, totale fattura, totale documento, totale",
        "valor, valor total, montante",
    ),
    "currency": names(
        "currency code, invoice currency, document currency, transaction currency, payment currency, ccy, curr, cur",
        "Währung, Waehrung, WKZ, devise, monnaie, moneda, divisa, valuta, munt, munteenheid, moeda",
    ),
    "description": names(
        "narrative, memo",
        "Beschreibung, Buchungstext, Verwendungszweck, libellé, descripción, concepto, omschrijving",
        "descrizione, causale, descrição",
    ),
    "posting_date": names(
        "gl date, accounting date",
        "Buchungsdatum, date comptable, date de comptabilisation, fecha contable, boekdatum, boekingsdatum",
        "data registrazione, data contabile, data de lançamento",
    ),
}
