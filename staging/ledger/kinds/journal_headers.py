"""What other systems call the columns of a journal, including the titles in the French FEC."""

from staging.ledger.kinds.common import names
from staging.ledger.kinds.invoice_headers import SYNONYMS as OF_INVOICES

ACCOUNT = names(
    "account number, account code, gl account, ledger account, main account, CompteNum, compte, numéro de compte",
    "Konto, Kontonummer, Sachkonto, cuenta, rekening, grootboekrekening, conto, conta",
)
SYNONYMS = {
    "journal": names("JournalCode, code journal, diario, dagboek, giornale"),
    "voucher": names(
        "voucher number, document number, entry number, EcritureNum, numéro d'écriture, Beleg, Belegnummer",
        "asiento, boekstuk, boekstuknummer, numero registrazione, lançamento",
    ),
    "posting_date": ["EcritureDate", *names("date, Datum, fecha, data"), *OF_INVOICES["posting_date"]],
    "currency": OF_INVOICES["currency"],
    "account": ACCOUNT,
    "debit": names("debit amount, dr, Soll, Sollbetrag, debe, debet, dare, débito"),
    "credit": names("credit amount, cr, Haben, Habenbetrag, haber, avere, crédito"),
    "amount": names("Betrag, montant, importe, bedrag, importo, valor"),
    "description": ["EcritureLib", "text", *OF_INVOICES["description"]],
}
