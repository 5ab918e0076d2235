"""What is proposed for the ready-made kinds, and what a user gets who accepts it."""

import random
from dataclasses import asdict

import pytest

from staging.api import import_file
from staging.ledger.models import Account, StagedVoucher, Vendor
from staging.readers import Questions

pytestmark = pytest.mark.django_db
ENTRIES = [("E1", "6100", "50", ""), ("E1", "1200", "", "50"), ("E2", "6200", "7", ""), ("E2", "1200", "", "7")]


def asked(kind, path, **options):
    with pytest.raises(Questions) as caught:
        import_file(kind, path, **{"currency": "EUR", **options})
    return caught.value


def accepting(kind, path):
    proposal = asdict(asked(kind, path).proposal)
    return import_file(
        kind, path, currency="EUR", **{name: proposal[name] for name in ("mapping", "fill_down", "sign")}
    )


def test_master_data_tells_the_vendor_from_the_number(file):
    path = file("B/7,Heron Tools,2026-03-14,1.50", "B/8,marsh papers,2026-03-14,2.50", header="a,b,Date,Amount")
    assert not asked("vendor-invoices", path).proposal
    Vendor.objects.bulk_create([Vendor(account="1", name="Heron Tools"), Vendor(account="2", name="Marsh Papers")])
    refusal = asked("vendor-invoices", path)
    assert refusal.proposal.mapping == {"vendor": "b"}
    assert '100% of the first values in "b" exist already (vendors)' in str(refusal)


def test_numbers_that_repeat_are_not_proposed_whatever_their_title(file):
    lines = [f"Acme,PO-1,2026-03-{day},1.50" for day in (14, 15, 16)]
    assert not asked("vendor-invoices", file(*lines, header="Vendor,Ref,Date,Amount")).proposal


def test_the_gross_amount_is_proposed_in_place_of_the_net(file):
    path = file("Acme,1,2026-03-14,100.00,118.00,9.00,9.00", header="Vendor,Invoice,Date,Value,Gross Total,CGST,SGST")
    assert accepting("vendor-invoices", path)["totals"] == {"EUR": "118.00"}


@pytest.mark.parametrize(
    ("numbers", "mapping"), [(["H1", "M1"], {"account": "No."}), (["H1", "H1"], {}), (["1", "2"], {})]
)
def test_a_vendors_account_must_be_distinct_and_not_just_count_the_lines(file, numbers, mapping):
    path = file(f"{numbers[0]},Heron,90001", f"{numbers[1]},Marsh,90002", header="No.,Name,ZIP Code")
    assert asked("vendors", path).proposal.mapping == mapping


def test_the_voucher_is_the_column_that_parts_the_entries(file):
    lines = [
        f"B1,{number},C{account},2026-03-14,{account},{debit},{credit}" for number, account, debit, credit in ENTRIES
    ]
    refusal = asked("journals", file(*lines, header="a,b,c,Date,Account,Debit,Credit"))
    assert refusal.proposal.mapping == {"voucher": "b"} and "all 2 vouchers balance" in str(refusal)


def test_a_batch_that_balances_as_a_whole_is_not_proposed_as_the_voucher(file):
    lines = [f"B1,2026-03-14,{account},{debit},{credit}" for _, account, debit, credit in ENTRIES]
    assert not asked("journals", file(*lines, header="Batch,Date,Account,Debit,Credit")).proposal


def test_the_side_that_is_negative_is_proposed_if_the_vouchers_then_balance(file):
    lines = [
        f"{n},2026-03-14,{account},{debit or credit},{'S' if debit else 'H'}" for n, account, debit, credit in ENTRIES
    ]
    assert accepting("journals", file(*lines, header="Ref,Date,Account,Amount,S/H"))["totals"] == {"EUR": "57.00"}


@pytest.mark.parametrize("end", [[",,,,END"], []])
def test_filling_down_never_joins_an_entry_without_a_number_to_the_one_above(file, end):
    entries = [[f"{number},2026-03-14,Rent,5", ",2026-03-14,Bank,-5", *end] for number in ("K1", "", "K2")]
    path = file(*(line for entry in entries for line in entry), header="DOCNUM,Date,Account,Amount,Mark")
    if end:
        assert accepting("journals", path)["errors"] == 1
        assert list(StagedVoucher.objects.order_by("pk").values_list("voucher", flat=True)) == ["K1", "", "K2"]
    else:
        assert not asked("journals", path).proposal


def test_whatever_is_proposed_for_shuffled_columns_without_titles_is_right(file):
    chance, proposed = random.Random(27), 0
    Account.objects.bulk_create(Account(number=number) for number in ("6100", "6200", "1200"))
    for _ in range(25):
        lines = []
        for entry in range(chance.randrange(2, 9)):
            day, amount = f"2026-03-{14 + entry // 3}", f"{chance.randrange(1, 9999) / 100:.2f}"
            for account, sign in ((chance.choice(["6100", "6200"]), ""), ("1200", "-")):
                cells = {"voucher": f"V{entry}", "posting_date": day, "account": account, "amount": sign + amount}
                lines.append(cells | {"batch": f"B{entry // 3}", "user": "U1", "centre": f"C{chance.randrange(3)}"})
        order = chance.sample(list(lines[0]), 7)
        path = file(*(",".join(line[name] for name in order) for line in lines), header="a,b,c,d,e,f,g")
        mapping = asked("journals", path, map={"amount": f"#{order.index('amount') + 1}"}).proposal.mapping
        assert all(order["abcdefg".index(title)] == field for field, title in mapping.items())
        proposed += len(mapping)
    assert proposed > 70


def test_the_preview_counts_vouchers_that_do_not_balance(file):
    header = "Journal,Voucher,Date,Account,Debit,Credit,Currency"
    path = file("AC,1,2026-03-14,6100,70,,EUR", "OD,1,2026-03-14,1200,,70,EUR", header=header)
    preview = import_file("journals", path, dry_run=True, create_accounts=True)
    assert [problem["code"] for problem in preview["problems"]] == ["UNBALANCED"] * 2
    assert preview["errors"] == 2 and preview["warnings"][0].endswith("add: --map journal=")
    assert import_file("journals", path, map={"journal": ""})["errors"] == 0


@pytest.mark.parametrize(("debit", "total"), [("100", "100.00"), ("-100", "-100.00")])
def test_credits_that_are_all_negative_are_read_by_their_size_unless_a_debit_is_too(file, debit, total):
    path = file(f"1,2026-03-14,4000,{debit},0", "1,2026-03-14,2400,0,-100", header="Voucher,Date,Account,Debit,Credit")
    result = import_file("journals", path, currency="EUR")
    assert (result["errors"], result["totals"]) == (0, {"EUR": total})


def test_a_journals_total_is_skipped_and_a_name_with_total_in_it_is_not_doubted(file):
    lines = ["1,2026-03-14,6100,,70,0", "1,2026-03-14,2100,Heron Total,0,70", "2,2026-03-15,2100,Heron Total,70,0"]
    path = file(
        *lines, "2,2026-03-15,1000,,0,70", "Total,,11300,,140,140", header="Voucher,Date,Account,Name,Debit,Credit"
    )
    result = import_file("journals", path, currency="EUR")
    assert (result["rows"], result["errors"], result["skipped"], result["warnings"]) == (2, 0, 1, [])


@pytest.mark.parametrize(("title", "cell"), [("Type", "Sales invoice"), ("Situação", "Anulado pelo emitente")])
def test_a_sale_or_a_cancelled_invoice_is_not_posted_as_a_bill_unasked(file, title, cell):
    path = file(f"Acme,1,2026-03-14,5.00,{cell}", header=f"Vendor,Invoice,Date,Amount,{title}")
    assert f'--skip "{title}={cell}"' in str(asked("vendor-invoices", path))


def test_a_voucher_may_end_with_its_sums_and_no_label(file):
    lines = [",,Bank,,5.00", ",,,5.00,5.00"]
    path = file(
        "1,2026-03-14,Rent,5.00,", *lines, "2,2026-03-15,Rent,5.00,", *lines, header="Trans #,Date,Account,Debit,Credit"
    )
    assert accepting("journals", path)["totals"] == {"EUR": "10.00"}


def test_a_sign_in_the_currency_column_is_the_currency_that_was_given(file):
    result = import_file("vendor-invoices", file("A,1,2026-03-14,5.00,$", "A,2,2026-03-14,5.00,DOL"), currency="ARS")
    assert (result["errors"], result["totals"]["ARS"]) == (1, "5.00")
