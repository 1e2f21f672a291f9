// The official MCP client, over stdio and then HTTP. Usage: client.mjs PTYARD URL TOKEN

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import process from "node:process";

const require = createRequire(`${process.env.PTYARD_TEST_VENDORS}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const [command, url, token] = process.argv.slice(2);
const transports = [
  new StdioClientTransport({ command, args: ["mcp"] }),
  new StreamableHTTPClientTransport(new URL(`${url}/mcp`), {
    requestInit: { headers: { Authorization: `Bearer ${token}` } },
  }),
];
for (const [round, transport] of transports.entries()) {
  const client = new Client({ name: "test", version: "0" });
  await client.connect(transport);
  assert((await client.listTools()).tools.some((tool) => tool.name === "codex_agent"));
  await client.callTool({ name: "pty_open", arguments: { session_name: "sh" } });
  const sent = await client.callTool({
    name: "pty_send",
    arguments: { session_id: "sh", text: "echo hi", operation_id: "x" },
  });
  assert.deepEqual([sent.structuredContent.output, sent.structuredContent.replayed ?? false], ["hi", round === 1]);
  assert((await client.callTool({ name: "pty_read", arguments: { session_id: "none" } })).isError);
  await client.close();
}
