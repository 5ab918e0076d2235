"""The exports of well-known programs. docs/file-formats.md explains the fields. The first that matches is used."""

from dataclasses import replace

from django.utils.translation import gettext_lazy as _

from staging.readers import Export

_ODOO_BILLS = Export(
    # Translators: Each name in this file says what a file was recognised as. Products keep their names.
    name=_("Odoo's list of vendor bills"),
    source="odoo/odoo: addons/account/views/account_move_views.xml and models/account_move.py",
    map={
        "vendor": ["Invoice Partner Display Name", "Partner"],
        "invoice_number": "Number",
        "invoice_date": "Invoice/Bill Date",
    },
)
_ODOO_AMOUNTS = [
    ("Total in Currency Signed", "Currency"),
    ("Total Signed", ""),  # This is in the company's currency, whatever a column Currency says.
]
# Odoo may show what is owed to a vendor as negative. The sign on a bill (BILL/) or a refund (RBILL/) tells whether a
# file does. Each item holds a pattern for the number, a pattern for the amount, and the scale that then applies.
_ODOO_SIGNS = [("BILL/", "-", "-1"), ("RBILL/", "[1-9]", "-1"), ("BILL/", "[1-9]", "1"), ("RBILL/", "-", "1")]

OF_INVOICES = [
    *(
        replace(
            _ODOO_BILLS,
            map={**_ODOO_BILLS.map, "amount": amount, "currency": currency},
            headers=[amount, currency or amount],
            when={"Number": number, amount: sign},
            scale=scale,
        )
        for amount, currency in _ODOO_AMOUNTS
        for number, sign, scale in _ODOO_SIGNS
    ),
    Export(
        name=_("Xero's export of bills"),
        source="Sample exports, and readers of them, in public repositories",
        headers=["Type", "LineAmount"],
        when={"Type": "Bill"},
        map={
            "vendor": "ContactName",
            "invoice_number": "InvoiceNumber",
            "invoice_date": "InvoiceDate",
            "amount": "Total",
            "description": "Reference",
        },
        repeats_totals=True,
    ),
    Export(
        name=_("Business Central's posted purchase invoices"),
        source="Its base application: Purchases/History/PostedPurchaseInvoices.Page.al",
        map={
            "vendor": ["Vendor No.", "Buy-from Vendor No."],
            "invoice_number": "Vendor Invoice No.",
            "invoice_date": ["Document Date", "Posting Date"],
            "amount": "Amount Including VAT",
        },
    ),
    Export(
        name=_("ERPNext's purchase register"),
        source="frappe/erpnext: erpnext/accounts/report/purchase_register/purchase_register.py",
        headers=["Payable Account"],
        map={
            "vendor": "Supplier",
            "invoice_number": "Voucher",
            "invoice_date": "Posting Date",
            "amount": "Grand Total",
        },
    ),
    Export(
        name=_("ERPNext's export of purchase invoices"),
        source="frappe/erpnext: purchase_invoice.json, and frappe/frappe: core/doctype/data_import/exporter.py",
        when={"ID": ".*PINV-"},
        map={"vendor": "Supplier", "invoice_number": "ID", "invoice_date": "Date", "amount": "Grand Total"},
    ),
    Export(
        name=_("Tally's purchase register"),
        source="Sample exports in public repositories",
        headers=["Voucher Type"],
        when={"Voucher Type": ".*Purchase"},
        map={
            "vendor": "Particulars",
            "invoice_number": ["Supplier Invoice No.", "Voucher No."],
            "invoice_date": "Date",
            "amount": "Gross Total",
        },
    ),
]

_FEC = Export(
    name=_("a French FEC"),
    source="Livre des procédures fiscales, article A47 A-1, parts VI to XII",
    headers=["JournalCode", "EcritureNum"],
    # Idevise is the currency of Montantdevise. The amounts that count are always in euros.
    map={"voucher": "EcritureNum", "posting_date": "EcritureDate", "account": "CompteNum", "currency": ""},
    currency="EUR",
)
_BUSINESS_CENTRAL_ENTRIES = Export(
    name=_("Business Central's general ledger entries"),
    source="Its base application: Finance/GeneralLedger/Ledger/GeneralLedgerEntries.Page.al",
    headers=["G/L Account No."],
    map={"voucher": "Document No.", "posting_date": "Posting Date", "account": "G/L Account No.", "currency": ""},
)

OF_JOURNALS = [
    replace(_FEC, map={**_FEC.map, "debit": "Debit", "credit": "Credit"}),
    replace(_FEC, map={**_FEC.map, "amount": "Montant"}, headers=[*_FEC.headers, "Sens"], sign="Sens=C,-1"),
    Export(
        name=_("a DATEV booking batch"),
        source="ledermann/datev: lib/datev/base/header.rb and booking.rb, which follow DATEV's format description",
        headers=["Soll/Haben-Kennzeichen", "Gegenkonto (ohne BU-Schlüssel)"],
        map={
            "journal": "Belegdatum",  # An invoice and its payment have the same number, and are two vouchers.
            "voucher": "Belegfeld 1",
            "posting_date": "Belegdatum",
            "account": "Konto",
            "amount": "Umsatz (ohne Soll/Haben-Kz)",
            "currency": "WKZ Umsatz",
        },
        offset={"account": "Gegenkonto (ohne BU-Schlüssel)"},
        sign="Soll/Haben-Kennzeichen=H",
        decimal_mark=",",
        hold={"Generalumkehr (GU)": "[G1]", "Generalumkehr": "[G1]", "Skonto": ".*[1-9].*"},
        year_starts_in=13,
        currency_in=22,
    ),
    Export(
        name=_("Odoo's list of journal items"),
        source="odoo/odoo: addons/account/models/account_move_line.py, and its list view",
        headers=["Label", "Partner"],
        # Its column Currency is that of Amount in Currency, and a number is unique across the journals.
        map={
            "journal": "",
            "voucher": ["Number", "Journal Entry"],
            "posting_date": "Date",
            "account": "Account",
            "debit": "Debit",
            "credit": "Credit",
            "currency": "",
            "description": "Label",
        },
    ),
    Export(
        name=_("QuickBooks Online's journal report"),
        source="Sample exports in public repositories",
        headers=["Transaction type", "Num"],
        when={"#1": "[0-9]+$"},
        map={
            "voucher": "#1",
            "posting_date": "Transaction date",
            "account": ["Account full name", "Full name", "Account Name"],
            "debit": "Debit",
            "credit": "Credit",
            "description": ["Memo/Description", "Description"],
        },
        fill_down=["voucher"],
        skips_lines_without_amounts=True,
    ),
    Export(
        name=_("QuickBooks Online's template for journal entries"),
        source="Intuit's help article Import journal entries in QuickBooks Online",
        map={
            "voucher": "Journal No.",
            "posting_date": "Journal Date",
            "account": "Account Name",
            "debit": "Debits",
            "credit": "Credits",
            "description": ["Description", "Memo"],
        },
    ),
    Export(
        name=_("Xero's journal report"),
        source="One sample export in a public repository",
        headers=["Narration"],
        map={
            "voucher": "Journal ID",
            "posting_date": "Date",
            "account": "Account Code",
            "debit": "Debit",
            "credit": "Credit",
        },
    ),
    replace(_BUSINESS_CENTRAL_ENTRIES, map={**_BUSINESS_CENTRAL_ENTRIES.map, "amount": "Amount"}),
    replace(
        _BUSINESS_CENTRAL_ENTRIES,
        map={**_BUSINESS_CENTRAL_ENTRIES.map, "debit": "Debit Amount", "credit": "Credit Amount"},
    ),
    Export(
        name=_("ERPNext's export of journal entries"),
        source="frappe/frappe: core/doctype/data_import/exporter.py, and a sample export in a public repository",
        map={
            "voucher": "ID",
            "posting_date": "Posting Date",
            "account": "Account (Accounting Entries)",
            "debit": "Debit (Accounting Entries)",
            "credit": "Credit (Accounting Entries)",
        },
        fill_down=["voucher"],
    ),
]

OF_VENDORS = [
    Export(
        name=_("Business Central's list of vendors"),
        source="Its base application: Purchases/Vendor/VendorList.Page.al",
        headers=["Responsibility Center"],
        map={"account": "No.", "name": "Name"},
    ),
    Export(
        name=_("ERPNext's export of suppliers"),
        source="frappe/erpnext: supplier.json",
        headers=["Supplier Group"],
        map={"account": "ID", "name": "Supplier Name", "blocked": "Disabled"},
    ),
]
