from django.apps import AppConfig


class ShopConfig(AppConfig):
    name = "tests.shop"

    def import_models(self):
        super().import_models()
        from batchjobs.extension import Measure, hooks

        if not hooks.measures:  # a test that changes INSTALLED_APPS comes here again
            hooks.measures.append(lambda: [Measure("shop_marks", "Of another app.", {}, 0)])
