"""Invoices by EN 16931: as XML, inside a PDF, or many of these in a ZIP."""

from .reader import EInvoices, member_at

__all__ = ["EInvoices", "member_at"]
