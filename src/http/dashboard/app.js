// The dashboard's views: the inbox, a session and a run.

import { call, follow, pathOf } from "./api.js";
import { attempt, badge, element, find, update } from "./dom.js";
import { graph, titleOf } from "./graph.js";
import { terminal } from "./terminal.js";

/**
 * @import { Outcome, Receipt, Run, Session, State } from "./api.js"
 * @typedef {{parts: Node[], refresh: () => unknown, leave?: () => void}} View
 */

const RUN_REFRESH_MS = 500;
const LISTED_RUNS = 20;

/** @type {State} */
let state = { sessions: [], runs: [] };
/** @type {View | undefined} */
let view;

/** @type {(kind: string, id: string) => string} */
const link = (kind, id) => `#/${kind}/${encodeURIComponent(id)}`;
/** @param {string} path */
const nameOf = (path) => path.split("/").pop();
/** @param {string} text */
const note = (text) => element("p", { className: "quiet" }, text);
const requests = () => state.sessions.filter((session) => session.input?.request_id);

/** @type {(href: string, title: string, status: string, detail: string) => HTMLElement} */
function entry(href, title, status, detail) {
  const ariaCurrent = href === location.hash ? "page" : null;
  return element(
    "a",
    { href, id: `to ${href}`, className: "entry", ariaCurrent },
    element("strong", {}, title),
    badge(status),
    element("small", {}, detail),
  );
}

function drawLists() {
  const [waiting, runs] = [requests().length, state.runs.slice(-LISTED_RUNS).reverse()];
  document.title = waiting ? `(${waiting}) ptyard` : "ptyard";
  const count = waiting > 0 && element("span", { className: "badge needs_input" }, String(waiting));
  const ariaCurrent = location.hash.length <= 2 ? "page" : null;
  update(find("#lists"), [state, location.hash], () => [
    element(
      "a",
      { href: "#/", id: "to inbox", className: "entry", ariaCurrent },
      element("strong", {}, "Inbox"),
      count,
    ),
    element("h2", {}, "Sessions"),
    ...state.sessions.map(({ session_id, state, launcher, command, cwd }) =>
      entry(link("session", session_id), session_id, state, `${launcher ?? nameOf(command ?? "")} in ${nameOf(cwd)}`),
    ),
    !state.sessions.length && note("None open."),
    runs.length > 0 && element("h2", {}, "Runs"),
    ...runs.map((run) => entry(link("run", run.run_id), run.run_id, run.status, nameOf(run.plan) ?? "")),
  ]);
}

/** @param {Session} session */
function request({ session_id, cwd, input }) {
  const { kind, text = "", command, guard, request_id, choices = [] } = input ?? { kind: "" };
  /** @param {object} answer */
  const give = (answer) => attempt(() => call(`${pathOf(session_id)}/answer`, { request_id, timeout: 0, ...answer }));
  const buttons = choices.map((choice) => {
    const isOurs = choice === "approve" || choice === "deny";
    const className = choice === "approve" && guard?.allowed !== false ? "primary" : "";
    const label = isOurs ? choice.charAt(0).toUpperCase() + choice.slice(1) : choice;
    return element("button", { id: `${request_id} ${choice}`, className, onclick: () => give({ choice }) }, label);
  });
  const asks =
    { approval: "asks for approval", trust: "asks to trust its folder", login: "needs a login" }[kind] ??
    "has a question";
  return element(
    "article",
    { className: "card request" },
    element(
      "h3",
      {},
      element("a", { href: link("session", session_id) }, session_id),
      ` ${asks}`,
      element("small", {}, cwd),
    ),
    element("pre", {}, command ?? text),
    guard?.allowed === false &&
      element("p", { className: "warning" }, `The tripwire would refuse this. ${guard.reason}`),
    element("div", { className: "actions" }, ...buttons),
  );
}

/** @type {(heading: import("./dom.js").Child[], outcome: Outcome) => HTMLElement} */
function result(heading, { status, exit_code, message, output, changes }) {
  const files = (changes?.files ?? []).map(({ path, added, removed }) =>
    element(
      "li",
      {},
      `${path} `,
      added !== undefined && element("ins", {}, `+${added}`),
      " ",
      removed !== undefined && element("del", {}, `−${removed}`),
    ),
  );
  return element(
    "article",
    { className: "card" },
    element(
      "h3",
      {},
      badge(status),
      !!exit_code && element("span", { className: "badge failed" }, `exit ${exit_code}`),
      ...heading,
    ),
    message && element("p", { className: "message" }, message),
    output && element("pre", { tabIndex: 0 }, output),
    files.length > 0 &&
      element("ul", { className: "changes" }, element("li", { className: "quiet" }, changes?.branch), ...files),
  );
}

/** @returns {View} */
function inbox() {
  const list = element("section", { ariaLive: "polite" });
  const fields = Object.entries({ session_name: "Name", cwd: "Folder", command: "Program" }).map(([name, label]) =>
    element(
      "label",
      {},
      label,
      element("input", { name, autocomplete: "off", placeholder: name === "command" ? "your shell" : "optional" }),
    ),
  );
  const form = element(
    "form",
    { className: "card" },
    ...fields,
    element("button", { className: "primary" }, "Open terminal"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    const given = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
    attempt(async () => (location.hash = link("session", (await call("/sessions", given)).session_id)));
  };
  const refresh = () =>
    update(list, requests(), () =>
      requests().length ? requests().map(request) : [note("No agent is waiting for you.")],
    );
  return { parts: [element("h1", {}, "Inbox"), list, element("h2", {}, "New terminal"), form], refresh };
}

/** @type {(id: string) => View} */
function sessionView(id) {
  const [heading, asking, receipts] = [element("header"), element("section"), element("section")];
  const { view: screen, leave } = terminal(id);
  const close = () =>
    confirm(`End ${id} and all its processes?`) &&
    attempt(() => call(`${pathOf(id)}/close`).then(() => (location.hash = "#/")));
  const refresh = async () => {
    const session = state.sessions.find((session) => session.session_id === id);
    const hasEnded = !session || session.state === "exited";
    screen.hidden = hasEnded && !screen.querySelector(".rows span");
    update(heading, session, () => [
      element("h1", {}, id),
      badge(session?.state ?? "closed"),
      element("small", {}, session?.cwd),
      session && element("button", { id: "close", onclick: close }, "Close"),
    ]);
    update(asking, session?.input, () => [session?.input?.request_id && request(session)]);
    /** @type {{results: Receipt[]}} */
    const { results } = await call(`${pathOf(id)}/receipts`);
    /** @param {Receipt} receipt */
    const facts = ({ operation_id, finished_at, touched }) =>
      [operation_id, finished_at && new Date(finished_at).toLocaleTimeString(), touched && "a person typed"]
        .filter(Boolean)
        .join(" · ");
    update(receipts, results, () => results.map((receipt) => result([element("small", {}, facts(receipt))], receipt)));
  };
  return { parts: [heading, asking, screen, element("h2", {}, "Receipts"), receipts], refresh, leave };
}

/** @type {(id: string) => View} */
function runView(id) {
  const page = element("section");
  let isLive = true;
  const refresh = async () => {
    /** @type {Run} */
    const run = await call("/runs", { run_id: id });
    isLive = run.status === "running" || run.status === "needs_input";
    const isOpen = (/** @type {string | undefined} */ name) =>
      state.sessions.some((session) => session.session_id === name);
    const cards = run.steps.map((step) => {
      const watch = isOpen(step.session_id) && element("a", { href: link("session", step.session_id ?? "") }, "Watch");
      return Object.assign(result([titleOf(step), watch], step), { id: `result-${step.id}`, tabIndex: -1 });
    });
    update(page, [run, run.steps.map((step) => isOpen(step.session_id))], () => [
      element("header", {}, element("h1", {}, id), badge(run.status), element("small", {}, run.plan)),
      graph(run.steps, (step) => document.getElementById(`result-${step.id}`)?.focus()),
      ...cards,
    ]);
  };
  const timer = setInterval(() => isLive && refresh().catch(console.debug), RUN_REFRESH_MS);
  return { parts: [page], refresh, leave: () => clearInterval(timer) };
}

function navigate() {
  const [, kind, id = ""] = location.hash.split("/");
  view?.leave?.();
  view =
    kind === "session"
      ? sessionView(decodeURIComponent(id))
      : kind === "run"
        ? runView(decodeURIComponent(id))
        : inbox();
  find("main").replaceChildren(...view.parts);
  drawLists();
  attempt(async () => view?.refresh());
}

addEventListener("hashchange", navigate);
navigate();
follow(
  (now) => {
    state = now;
    find("#connection").textContent = "";
    drawLists();
    // The next change tries again.
    Promise.resolve(view?.refresh()).catch(console.debug);
  },
  (problem) => (find("#connection").textContent = problem),
);
