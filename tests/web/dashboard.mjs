// A person at the dashboard, in Chromium. Usage: dashboard.mjs LINK CHROMIUM PTYARD SCREENSHOTS

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";

const { chromium } = createRequire(`${process.env.PTYARD_TEST_VENDORS}/`)("playwright-core");
const [link, executablePath, ptyard, screenshots] = process.argv.slice(2);

const browser = await chromium.launch({ executablePath });
const context = await browser.newContext({
  viewport: { width: 1280, height: 860 },
  permissions: ["clipboard-read", "clipboard-write"],
});
const page = await context.newPage();
page.setDefaultTimeout(60_000);
/** @type {string[]} */
const complaints = [];
page.on("pageerror", (error) => complaints.push(error.message));
page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && complaints.push(message.text()));
page.on("dialog", (dialog) => dialog.accept());

/** @param {string} text */
const shows = (text) => page.locator(".rows > div", { hasText: text }).first().waitFor();
/** @param {string} name */
const go = (name) => page.locator("nav").getByText(name, { exact: true }).click();
/** @param {string} name */
async function photograph(name) {
  for (const [look, colorScheme, width] of [
    ["phone", "light", 390],
    ["dark", "dark", 1280],
    ["light", "light", 1280],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 860 });
    assert(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${name} overflows at ${width}`);
    await page.screenshot({ path: `${screenshots}/${name}-${look}.png` });
  }
}

// Open a terminal by keyboard, and edit a file in vim with typing, an input method and a paste.
await page.goto(link);
assert(!page.url().includes("token"));
await page.getByLabel("Name").fill("editor");
await page.keyboard.press("Enter");
await shows("project");
await page.getByLabel("Terminal input").focus();
await page.keyboard.type("printf '\\e[31m<img src=x onerror=alert(1)>\\e[m\\n'\n");
const red = page.locator(".rows span").getByText("<img src=x onerror=alert(1)>", { exact: true });
assert.equal(await red.evaluate((span) => span.style.getPropertyValue("--ink")), "var(--ansi-1)");
await page.keyboard.type("vim -u DEFAULTS notes.py\n");
await shows("[New]");
await page.keyboard.type("i# ");
const devtools = await context.newCDPSession(page);
await devtools.send("Input.imeSetComposition", { text: "にほん", selectionStart: 3, selectionEnd: 3 });
await devtools.send("Input.insertText", { text: "日本" });
await page.evaluate("navigator.clipboard.writeText('\\ndef f():\\n    return 1')");
await page.keyboard.press("Control+v");
await shows("return 1");
await page.keyboard.press("Escape");
await photograph("terminal");
await page.keyboard.type(":wq\n");
await shows("vim -u DEFAULTS");
assert.equal(readFileSync("notes.py", "utf8"), "# 日本\ndef f():\n    return 1\n");
await page.keyboard.press("Control+]");
await page.keyboard.press("Enter");
await page.getByText("None open.").waitFor();

// Follow a plan, through the daemon's death, and approve what its Codex asks for.
const run = () => spawnSync(ptyard, ["run", "plan.toml", "--run-id", "nightly", "--timeout", "0"]);
run();
await page.locator(".request pre", { hasText: "sh -c 'echo fixed > parser'" }).waitFor();
await photograph("inbox");
execFileSync(ptyard, ["stop"]);
run();
await go("nightly");
await page.locator(".step.needs_input", { hasText: "fix" }).waitFor();
await photograph("run");
await page.getByRole("link", { name: "Watch" }).click();
await shows("echo fixed > parser");
await photograph("agent");
await page.getByRole("button", { name: "Approve" }).click();
await page.locator(".card", { hasText: "parser +1 −0" }).waitFor();
await go("nightly");
writeFileSync("gate", "\n");
await page.locator("main header .passed").waitFor();
assert.equal(await page.locator(".step.passed").count(), 5);
await photograph("passed");

assert.deepEqual(complaints, []);
await browser.close();
