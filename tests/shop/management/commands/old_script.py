import sys

from django.core.management.base import BaseCommand
from django.db import connection

from tests.shop.models import Mark


class Command(BaseCommand):
    def add_arguments(self, parser):
        parser.add_argument("text")
        parser.add_argument("--status", type=int, default=0)

    def handle(self, *args, text, status, **options):
        Mark.objects.create(text=text)
        self.stdout.write(f"In a transaction: {connection.in_atomic_block}")
        sys.exit(status)
