"""A browser's tab over Django's test client. A tab never changes, so an old one is a stale one."""

import re
from urllib.parse import urljoin

from bs4 import BeautifulSoup


class Tab:
    def __init__(self, client, answer):
        self.client, self.answer = client, answer
        request = answer.wsgi_request
        self.url, self.status, self.view = request.get_full_path(), answer.status_code, request.resolver_match.url_name
        content = "" if answer.streaming else answer.text.split("<main")[-1].split("</main>")[0]
        self.page = BeautifulSoup(f"<main{content}", "lxml")
        self.text = " ".join(self.page.get_text(" ").split())

    @classmethod
    def open(cls, client, url):
        return cls(client, client.get(url, follow=True))

    def again(self):
        return Tab.open(self.client, self.url)

    def links(self):
        return [urljoin(self.url, link["href"]) for link in self.page.find_all("a", href=True)]

    def follow(self, label):
        link = next(link for link in self.page.find_all("a") if label in link.get_text())
        return Tab.open(self.client, urljoin(self.url, link["href"]))

    def buttons(self):
        found = self.page.select("#content form[method=post] :is(button, input[type=submit], a.button), a.button")
        return {button.get_text(strip=True) or button["value"]: button for button in found}

    def press(self, label, **values):
        """`values` are typed over the form's own. False unticks a box."""
        return self.submit(self.buttons()[label], values)

    def submit(self, button, values):
        form = button.find_parent("form")
        data = values_of(form) | ({button["name"]: button["value"]} if button.get("name") else {}) | values
        data = {name: value for name, value in data.items() if value is not False}
        return Tab(self.client, self.client.post(urljoin(self.url, form.get("action", "")), data, follow=True))

    def actions(self):
        return [option["value"] for option in self.page.select("select[name=action] option") if option["value"]]

    def act(self, action, *objects):
        """On the objects, or with none on all that the list's filter matches."""
        ticked = [one.pk for one in objects] or [box["value"] for box in self.page.select("[name=_selected_action]")]
        values = {"action": action, "_selected_action": ticked, "select_across": int(not objects)}
        return self.submit(self.page.select_one("button[name=index]"), values)


def values_of(form):
    values = {}
    for field in form.select(":is(input, select, textarea)[name]:not([disabled], [type=submit], [type=file])"):
        if field.name == "select":
            chosen = field.select("option[selected]") or (
                [] if field.has_attr("multiple") else field.select("option")[:1]
            )
            sent = [option["value"] for option in chosen]
        elif field.name == "textarea":
            sent = [re.sub(r"\r?\n", "\r\n", field.get_text().removeprefix("\n"))]
        elif field.get("type") in ("checkbox", "radio"):
            sent = [field.get("value", "on")] if field.has_attr("checked") else []
        else:
            sent = [re.sub(r"[\r\n]", "", field.get("value", ""))]
        values.setdefault(field["name"], []).extend(sent)
    return values
