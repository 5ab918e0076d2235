"use strict";

// A part of the page that has data-live is replaced by the part with its id in what that URL answers, until it has none.
function keepLive(part) {
    let pause = 1000;
    setTimeout(async function refresh() {
        const started = performance.now();
        try {
            const busy = document.hidden || part.querySelector(":active, :focus-visible") || String(getSelection());
            const answer = busy ? null : await fetch(part.dataset.live, {redirect: "error", headers: {"X-Live": "1"}});
            if (answer && answer.ok) {
                const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById(part.id);
                const scrolled = [...part.querySelectorAll(".bj-pad")].map((box) => box.scrollLeft);
                part.replaceWith(fresh);
                fresh.querySelectorAll(".bj-pad").forEach((box, index) => (box.scrollLeft = scrolled[index] || 0));
                part = fresh;
            }
            pause = Math.max(1000, 5 * (performance.now() - started));
        } catch {
            pause = 5000;
        }
        if (part.dataset.live) setTimeout(refresh, pause);
    }, pause);
}

const TIMING = ["job", "deadline", "name", "start", "active_period", "withhold", "_shown"];

// Shows the fields that apply to the chosen kind of rule, and the rule in words with its next runs.
function guideRecurrence(preview) {
    const fieldset = preview.closest("fieldset");
    const repeat = fieldset.querySelector("[name=recurrence-repeat]");
    let latest = 0;
    async function update() {
        for (const input of fieldset.querySelectorAll("[data-applies]")) {
            input.closest(".form-row").hidden = !input.dataset.applies.split(" ").includes(repeat.value);
        }
        const ticket = ++latest;
        const values = [...new FormData(repeat.form)].filter(([name]) => name.startsWith("recurrence-") || TIMING.includes(name));
        const {words, runs, note} = await (await fetch(`${preview.dataset.preview}?${new URLSearchParams(values)}`)).json();
        if (ticket !== latest) return;
        preview.hidden = !words;
        preview.querySelector("strong").textContent = words;
        preview.querySelector("span").textContent = runs.length ? `Next: ${runs.join(" · ")}` : note;
    }
    repeat.form.addEventListener("input", update);
    update();
}

document.addEventListener("DOMContentLoaded", () => {
    document.querySelectorAll("[data-live]").forEach(keepLive);
    document.querySelectorAll("[data-preview]").forEach(guideRecurrence);
});
