"""Each page that a link leads to passes axe and fits its screen."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.web.browsers import LAPTOP, PHONE, needs_chromium
from tests.web.sample import add_controls
from tests.web.test_every_page import crawl, sample  # noqa: F401 (a fixture)

pytestmark = [needs_chromium, pytest.mark.slow(once=True)]
AXE = {"resultTypes": ["violations"], "runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "best-practice"]}
# A strict Content-Security-Policy would block these.
INLINE = "[style], style, script:not([src], [type='application/json'])"
# An amount that is cut off in mid-figure reads as another.
CUT_AMOUNTS = """() => [...document.querySelectorAll('#result_list .field-money')]
    .filter(cell => cell.getBoundingClientRect().right > document.documentElement.clientWidth).length"""


@pytest.fixture
def addresses(transactional_db, sample, tab_of, member, settings, file):  # noqa: F811
    add_controls(file, member, settings)
    tabs = [tab for tab in crawl(tab_of("Superuser")("/admin/")) if not tab.answer.streaming]
    assert [tab.url for tab in tabs if tab.page.select(INLINE)] == []
    one_of_each = {(tab.view, tab.url.partition("?task=")[2], frozenset(tab.buttons())): tab.url for tab in tabs}
    return list(one_of_each.values())


@pytest.mark.parametrize(("device", "scheme"), [(LAPTOP, "light"), (PHONE, "dark")], ids=["laptop", "phone"])
def test_every_page_passes_axe_and_fits(addresses, browse, device, scheme):
    faults, axe = [], Axe()

    def story(page):
        for address in addresses:
            assert page.goto(address).status == 200, address
            page.evaluate("new Promise(ready => window.django?.jQuery?.(() => ready()) ?? ready())")
            page.evaluate("document.querySelectorAll('.bj-fold, form details').forEach(fold => fold.open = true)")
            for found in axe.run(page, options=AXE).response["violations"]:
                if found["impact"] in ("serious", "critical"):
                    faults.append((address, found["id"], found["nodes"][0]["html"][:150]))
            if page.evaluate("document.documentElement.scrollWidth") > device["viewport"]["width"]:
                faults.append((address, "scrolls sideways"))
            if page.evaluate(CUT_AMOUNTS):
                faults.append((address, "cuts its amounts"))

    # Axe adds styles of its own, which the policy would refuse.
    browse("Superuser", story, color_scheme=scheme, bypass_csp=True, **device)
    assert not faults, "\n".join(map(str, faults))
    assert len(addresses) > 70
