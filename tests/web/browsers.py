"""A real browser, against a real web server and cluster."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="The browser tests need chromium on PATH."
)
expect.set_options(timeout=30_000)


def browser_for(servers, member):
    """Signs in with a role and tells the story, in a thread: Django refuses queries beside Playwright's event loop."""

    def run(role, story, **device):
        user, address = member(role), servers.serve()

        def tell():
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
                page, trouble = browser.new_page(base_url=address, **device), []
                page.on("pageerror", trouble.append)
                page.on(
                    "console", lambda said: "Security Policy" in said.text and trouble.append((page.url, said.text))
                )
                page.on("request", lambda request: request.url.startswith(address) or trouble.append(request.url))
                page.goto("/admin/")
                page.get_by_label("Username").fill(user.username)
                page.get_by_label("Password").fill(role)
                page.get_by_role("button", name="Log in").click()
                expect(page.locator(".bj-home")).to_be_visible()
                story(page)
                assert not trouble, trouble[:20]

        with ThreadPoolExecutor(1) as pool:
            pool.submit(tell).result()

    return run


def click(page, name, role="link"):
    page.locator("#content").get_by_role(role, name=name).first.click()
