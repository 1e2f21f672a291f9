// The server, as the page sees it.

/**
 * @typedef {{kind: string, text?: string, command?: string, request_id?: string, choices?: string[],
 *   guard?: {allowed: boolean, reason?: string}}} Input
 * @typedef {{session_id: string, state: string, launcher?: string, command?: string, cwd: string, run_id?: string,
 *   last_operation: string, input?: Input}} Session
 * @typedef {{branch: string, files: {path: string, added?: number, removed?: number}[]}} Changes
 * @typedef {{status: string, output?: string, message?: string, exit_code?: number, changes?: Changes}} Outcome
 * @typedef {Outcome & {operation_id: string, finished_at?: string, touched?: boolean}} Receipt
 * @typedef {Outcome & {id: string, item?: string, launcher?: string, needs?: string[], seconds?: number,
 *   session_id?: string}} Step
 * @typedef {{run_id: string, status: string, plan: string, steps: Step[]}} Run
 * @typedef {{sessions: Session[], runs: Run[]}} State
 */

const RETRY_MS = 1000;

if (location.hash.startsWith("#token=")) {
  localStorage.setItem("token", location.hash.slice("#token=".length));
  history.replaceState(null, "", "#/");
}
const token = () => localStorage.getItem("token");
const headers = () => ({ Authorization: `Bearer ${token()}` });
export const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

/** @param {string} session */
export const pathOf = (session) => `/sessions/${encodeURIComponent(session)}`;

/**
 * @param {string} path
 * @param {object} body
 */
export async function call(path, body = {}) {
  const response = await fetch(`/api/v1${path}`, { method: "POST", headers: headers(), body: JSON.stringify(body) });
  const result = await response.json();
  if (result.error) throw new Error(result.error.message);
  return result;
}

/** @param {string} session */
export function terminalSocket(session) {
  const url = `${location.origin.replace("http", "ws")}/api/v1${pathOf(session)}/terminal`;
  return new WebSocket(url, ["ptyard", `bearer.${token()}`]);
}

/**
 * Follows the state for as long as the page is open.
 * @param {(state: State) => void} changed
 * @param {(problem: string) => void} lost
 */
export async function follow(changed, lost) {
  for (;;) {
    // A browser allows six connections to a server, so a hidden tab only looks in now and then.
    const stream = new AbortController();
    const restIfHidden = () => document.hidden && stream.abort();
    document.onvisibilitychange = restIfHidden;
    try {
      const response = await fetch("/api/v1/events", { headers: headers(), signal: stream.signal });
      if (!response.ok || !response.body) return lost("Signed out. Run ptyard ui for a new link.");
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", read = await reader.read(); !read.done; read = await reader.read()) {
        const lines = (rest + read.value).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines.filter((line) => line.startsWith("data: "))) {
          const state = JSON.parse(line.slice("data: ".length));
          if (state.error) lost(state.error.message);
          else changed(state);
          restIfHidden();
        }
      }
    } catch (error) {
      console.debug(error);
    }
    if (!stream.signal.aborted) lost("Reconnecting…");
    await pause();
  }
}
