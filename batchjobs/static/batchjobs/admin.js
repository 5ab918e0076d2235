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
                equip(fresh);
                part = fresh;
            }
            pause = Math.max(1000, 5 * (performance.now() - started));
        } catch {
            pause = 5000;
        }
        if (part.dataset.live) setTimeout(refresh, pause);
        else if (part.closest(".messagelist") && document.querySelector("#changelist") && !document.querySelector(".messagelist [data-live]")) refreshList();
    }, pause);
}

const TIMING = ["job", "deadline", "name", "start", "active_period", "withhold", "_shown"];

// Shows the fields that apply to the chosen kind of rule, and the rule in words with its next runs.
function guideRecurrence(preview) {
    const form = preview.closest("form");
    const repeat = form.elements["recurrence-repeat"];
    let latest = 0;
    async function update() {
        if (form.elements.when) followWhen(form, repeat);
        for (const input of form.querySelectorAll("[data-applies]")) {
            input.closest(".form-row").hidden = !input.dataset.applies.split(" ").includes(repeat.value);
        }
        const ticket = ++latest;
        const values = [...new FormData(form)].filter(([name]) => name.startsWith("recurrence-") || TIMING.includes(name));
        const {words, runs, note} = await (await fetch(`${preview.dataset.preview}?${new URLSearchParams(values)}`)).json();
        if (ticket !== latest) return;
        preview.hidden = !words;
        preview.querySelector("strong").textContent = words;
        preview.querySelector("span").textContent = runs.length ? preview.dataset.next.replace("{times}", runs.join(" · ")) : note;
    }
    form.addEventListener("input", update);
    update();
}

// Now, later or repeatedly. What is hidden is emptied, so that only what the user sees is sent.
function followWhen(form, repeat) {
    const {when, start} = form.elements;
    start.closest(".form-row").hidden = when.value !== "later";
    repeat.closest(".form-row").hidden = when.value !== "repeatedly";
    repeat.options[0].hidden = true;
    if (when.value !== "later") start.value = "";
    repeat.value = when.value === "repeatedly" ? repeat.value || "weekday" : "";
}

// The server shows times in the zone that this cookie names. The first page has been made without it.
function tellZone() {
    const cookie = `batchjobs_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
    const isTold = () => document.cookie.split("; ").includes(cookie);
    if (isTold()) return;
    document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
    // A time inside a sentence cannot be told from other text, so any browser that is not on UTC asks again.
    const isOff = (time) => !time.dateTime.includes(new Date(time.dateTime).toTimeString().slice(0, 8));
    const isWrong = new Date().getTimezoneOffset() !== 0 || [...document.querySelectorAll("time[datetime]")].some(isOff);
    if (isTold() && isWrong && !document.querySelector("#mistakes")) reloadWithMessages();
}

// The server shows a message only once, so those of this page are carried over the reload.
function reloadWithMessages() {
    sessionStorage.setItem(`messages ${location.href}`, document.querySelector(".messagelist")?.outerHTML ?? "");
    location.reload();
}

function restoreMessages() {
    const kept = sessionStorage.getItem(`messages ${location.href}`);
    sessionStorage.removeItem(`messages ${location.href}`);
    if (kept) document.querySelector("#content").insertAdjacentHTML("beforebegin", kept);
}

async function copyBeside(button) {
    getSelection().selectAllChildren(button.previousElementSibling);
    // The clipboard's own interface is there only on HTTPS and localhost.
    await (navigator.clipboard?.writeText(String(getSelection())) ?? document.execCommand("copy"));
    button.textContent = button.dataset.copy;
}

// A date is typed as text. The browser's own calendar lies over the end of the field, and writes its choice there.
function addCalendar(text) {
    const calendar = Object.assign(document.createElement("input"), {type: text.dataset.typed, tabIndex: -1, ariaHidden: true});
    const both = Object.assign(document.createElement("span"), {className: "bj-date"});
    text.replaceWith(both);
    both.append(text, calendar);
    calendar.addEventListener("pointerdown", () => (calendar.value = text.value.replace(" ", "T")));
    calendar.addEventListener("input", () => (text.value = calendar.value.replace("T", " ")));
}

// The server renders the words that a list needs, in the page's language. A project's own template may lack them.
function listWords() {
    return document.querySelector("#list-words")?.dataset ?? {};
}

// A message has followed a job to its end, so the list below it is out of date. The messages outlive the reload.
function refreshList() {
    const isUntouched = !document.querySelector("#changelist :is(:checked:not(option), :focus)");
    if (!isUntouched) {
        const link = Object.assign(document.createElement("a"), {href: location.href, textContent: listWords().refresh ?? "↻"});
        document.querySelector(".messagelist li:last-child").append(" ", link);
        return;
    }
    reloadWithMessages();
}

function equip(part) {
    part.querySelectorAll("[data-typed^=date]").forEach(addCalendar);
    // On a phone a table has no heads, so each cell shows its own.
    for (const table of part.querySelectorAll(".bj-table, #result_list")) {
        const heads = [...(table.tHead?.rows[0].cells ?? [])].map((head) => (head.querySelector(".text") ?? head).textContent.trim());
        for (const cell of table.querySelectorAll("tbody > tr > *, tfoot > tr > *")) {
            if (heads.length && cell.colSpan === 1) cell.dataset.label ??= heads[cell.cellIndex] ?? "";
            cell.toggleAttribute("data-empty", /^[-–]?$/.test(cell.textContent.trim()) && !cell.querySelector("input, textarea, select, img"));
        }
    }
    part.querySelector("#result_list .action-checkbox-column span")?.setAttribute("data-label", listWords().selectAll ?? "");
    // Django labels the controls of an inline table only by their column.
    for (const control of part.querySelectorAll(".tabular td :is(input, select):not([type=hidden])")) {
        const cell = control.closest("td");
        control.ariaLabel = cell.closest("table").tHead.rows[0].cells[cell.cellIndex].textContent.trim();
    }
    // What scrolls must be within the keyboard's reach.
    for (const box of part.querySelectorAll(".bj-pad, .module, .results")) {
        if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
    }
}

// django-unfold leaves Django's class off the messages, and fails unless it can write a chosen file's name beside it.
function fitUnfold() {
    document.querySelector("#main > div > div > ul:not(#content *)")?.classList.add("messagelist");
    for (const input of document.querySelectorAll(".bj-form [type=file]")) {
        input.after(Object.assign(document.createElement("input"), {type: "text", hidden: true}));
    }
}

document.addEventListener("DOMContentLoaded", () => {
    if (document.querySelector("#unfold-theme-colors")) fitUnfold();
    restoreMessages();
    tellZone();
    equip(document);
    document.querySelectorAll("[data-live]").forEach(keepLive);
    document.querySelectorAll("[data-preview]").forEach(guideRecurrence);
    for (const button of document.querySelectorAll("[data-copy]")) button.addEventListener("click", () => copyBeside(button));
});

// Django's search boxes have no label. They are built when its jQuery is ready.
addEventListener("load", () => window.django?.jQuery?.(() => {
    for (const box of document.querySelectorAll(".select2 [role]:not([role=presentation])")) {
        box.ariaLabel = box.closest(".form-row").querySelector("label").textContent;
    }
}));
