// Polls the API, keeps the charts' history and sends the buttons' requests.

import { patch } from "./dom.js";
import * as view from "./views.js";

const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const period = 1000;

class Locked extends Error {}

async function api(path, body) {
  const key = sessionStorage.getItem("backstop.key");
  const response = await fetch("api/" + path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { ...(key && { Authorization: "Bearer " + key }), ...(body && { "Content-Type": "application/json" }) },
    signal: AbortSignal.timeout(10_000),
  });
  if (response.status === 401) throw new Locked();
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error?.message ?? error ?? `HTTP ${response.status}`);
}

// The server keeps only counters. A series turns them into rates, one a second.
let series = new Map();

function sample(id, counts, time, into) {
  const s = series.get(id) ?? { rates: [] };
  const seconds = Math.floor(time / period) - Math.floor(s.time / period);
  if (seconds > 0) {
    const rate = (name) => (Math.max(0, counts[name] - s.counts[name]) * period) / Math.max(time - s.time, period);
    const gap = Array(Math.min(seconds, view.span)).fill({ good: rate("successes"), bad: rate("failures") });
    s.rates = s.rates.concat(gap).slice(-view.span);
  }
  if (seconds !== 0) Object.assign(s, { time, counts });
  into.set(id, s);
  return s.rates;
}

let waiting = []; // the ids in the inbox, in order

function show(status, inbox) {
  const now = Date.parse(status.time);
  const next = new Map();
  const ids = [...(inbox.pending ?? []), ...(inbox.unknown ?? [])].map((r) => r.id);
  // When calls change places their buttons rest for a turn, or a click meant for one could decide another.
  const moved = waiting.some((id, i) => ids[i] && ids[i] !== id);
  waiting = ids;
  patch($("summary"), view.summary(status, sample("", status, now, next)));
  patch($("targets"), view.targets(status, (t) => sample(t.id, t, now, next)));
  patch($("recent"), view.recent(status.recent, now));
  patch($("fleet"), view.fleet(status.fleet));
  patch($("inbox"), inbox && view.inbox(inbox, now, moved));
  patch($("latest"), inbox.latest?.map((r) => view.settled(r, now)));
  series = next;
  $("inbox-section").hidden = !inbox;
  $("latest-section").hidden = !inbox.latest?.length;
  document.title = ids.length ? `(${ids.length}) backstop` : "backstop";
}

function link(text, tone, why = "") {
  Object.assign($("link"), { className: "pill " + tone, title: why });
  if ($("link").textContent !== text) $("link").textContent = text;
  main.classList.toggle("stale", tone === "bad");
}

function lock() {
  if (sessionStorage.getItem("backstop.key")) $("login-note").textContent = "That key was refused.";
  sessionStorage.removeItem("backstop.key");
  main.hidden = true;
  $("login").hidden = false;
  $("key").focus();
  link("Locked", "");
}

let timer;
let turn = 0; // only the latest refresh may draw

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  try {
    const status = await api("status?q=" + encodeURIComponent($("filter").value.trim()));
    const inbox = status.inbox && (await api("calls").catch((error) => ({ error: error.message })));
    if (mine !== turn) return;
    show(status, inbox);
    main.hidden = false;
    $("login").hidden = true;
    link("Live", "good");
  } catch (error) {
    if (mine !== turn) return;
    if (error instanceof Locked) return lock();
    link("Not answering", "bad", error.message);
  }
  timer = setTimeout(refresh, document.hidden ? 10 * period : period);
}

let toastTimer;

function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 8000);
}

main.addEventListener("click", async (event) => {
  const button = event.target.closest("button[data-post]");
  // The second half of a double click could land on the button that replaces this one.
  if (!button || event.detail > 1) return;
  const { post, as } = button.dataset;
  try {
    await api(post, { by: $("by").value, as });
  } catch (error) {
    if (!(error instanceof Locked)) toast(error.message);
  }
  refresh();
});

$("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = $("key").value.trim();
  $("key").value = "";
  sessionStorage.setItem("backstop.key", key);
  if (/^[ -~]+$/.test(key)) refresh();
  else lock(); // it cannot go in a header
});

$("by").value = localStorage.getItem("backstop.by") ?? "";
$("by").addEventListener("input", () => localStorage.setItem("backstop.by", $("by").value));
$("filter").addEventListener("input", refresh);
document.addEventListener("visibilitychange", () => document.hidden || !$("login").hidden || refresh());
refresh();
