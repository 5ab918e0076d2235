from staging.ledger.models import LedgerEntry, StagedVoucher


def voucher(number, debit=10, credit=None, day="2026-03-02"):
    return [f"GL,{number},{day},1000,{debit},,", f"GL,{number},{day},4000,,{debit if credit is None else credit},"]


def staged_vouchers():
    return list(StagedVoucher.objects.order_by("pk"))


def entries():
    return list(LedgerEntry.objects.order_by("pk").values_list("account__number", "debit", "credit"))
