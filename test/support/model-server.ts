import { once } from "node:events";
import { createServer } from "node:http";

// A scripted model on loopback that speaks the four APIs of the agent CLIs. A script is a function from a turn
// ({ api, prompt, turn, outputs, model, tools, body }) to one of these replies:
//   { shell }   call the CLI's shell tool          { tool, input }   call a tool by name
//   { text }    say this and end the turn          { status, headers, error }   fail the request

const TOKENS = { input: 1000, output: 100 };

const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("\n");

const APIS = [
  {
    name: "anthropic",
    route: /^\/v1\/messages(?:\?|$)/,
    prompts: ({ messages }) => messages.filter(({ role }) => role === "user").map(({ content }) => textOf(content)),
    outputs: ({ messages }) =>
      messages
        .flatMap(({ content }) => (Array.isArray(content) ? content : []))
        .filter(({ type }) => type === "tool_result")
        .map(({ content }) => textOf(content)),
    shell: (command) => ({ tool: "Bash", input: { command } }),
    events({ text, tool, input }, id, model) {
      const usage = { input_tokens: TOKENS.input, output_tokens: 1 };
      const block = tool ? { type: "tool_use", id: `toolu_${id}`, name: tool, input: {} } : { type: "text", text: "" };
      const delta = tool
        ? { type: "input_json_delta", partial_json: JSON.stringify(input) }
        : { type: "text_delta", text };
      const stop_reason = tool ? "tool_use" : "end_turn";
      return [
        {
          type: "message_start",
          message: { id: `msg_${id}`, type: "message", role: "assistant", model, content: [], usage },
        },
        { type: "content_block_start", index: 0, content_block: block },
        { type: "content_block_delta", index: 0, delta },
        { type: "content_block_stop", index: 0 },
        { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: TOKENS.output } },
        { type: "message_stop" },
      ];
    },
  },
  {
    name: "responses",
    route: /^\/v1\/responses$/,
    prompts: ({ input }) => input.filter(({ role }) => role === "user").map(({ content }) => textOf(content)),
    outputs: ({ input }) => input.filter(({ type }) => /_call_output$/.test(type)).map(({ output }) => textOf(output)),
    shell: (cmd) => ({ tool: "exec_command", input: { cmd, yield_time_ms: 120_000 } }),
    events({ text, tool, input, namespace }, id) {
      const item = tool
        ? { type: "function_call", call_id: `call_${id}`, name: tool, namespace, arguments: JSON.stringify(input) }
        : { type: "message", role: "assistant", content: [{ type: "output_text", text }] };
      const usage = { input_tokens: TOKENS.input, output_tokens: TOKENS.output, total_tokens: 1100 };
      return [
        { type: "response.created", response: { id: `resp_${id}` } },
        { type: "response.output_item.done", item },
        { type: "response.completed", response: { id: `resp_${id}`, usage } },
      ];
    },
  },
  {
    name: "chat",
    route: /^\/v1\/chat\/completions$/,
    prompts: ({ messages }) => messages.filter(({ role }) => role === "user").map(({ content }) => textOf(content)),
    outputs: ({ messages }) => messages.filter(({ role }) => role === "tool").map(({ content }) => textOf(content)),
    shell: (command, { tools }) =>
      tools?.some((tool) => tool.function.name === "shell")
        ? { tool: "shell", input: { command } }
        : { tool: "bash", input: { command, description: "Run it" } },
    events({ text, tool, input }, id, model) {
      const call = {
        index: 0,
        id: `call_${id}`,
        type: "function",
        function: { name: tool, arguments: JSON.stringify(input) },
      };
      const chunk = (delta, finish_reason, usage?) => ({
        ...{ id: `chat_${id}`, object: "chat.completion.chunk", created: 1, model, usage },
        choices: [{ index: 0, delta, finish_reason }],
      });
      const usage = { prompt_tokens: TOKENS.input, completion_tokens: TOKENS.output, total_tokens: 1100 };
      return [
        chunk({ role: "assistant", ...(tool ? { tool_calls: [call] } : { content: text }) }, null),
        chunk({}, tool ? "tool_calls" : "stop", usage),
        "[DONE]",
      ];
    },
  },
  {
    name: "gemini",
    route: /^\/v1beta\/models\/[^:]+:streamGenerateContent/,
    prompts: ({ contents }) => contents.filter(({ role }) => role === "user").map(({ parts }) => textOf(parts)),
    outputs: ({ contents }) =>
      contents
        .flatMap(({ parts }) => parts)
        .flatMap(({ functionResponse }) =>
          functionResponse ? Object.values(functionResponse.response).join("\n") : [],
        ),
    shell: (command) => ({ tool: "run_shell_command", input: { command } }),
    events({ text, tool, input }) {
      const parts = [tool ? { functionCall: { name: tool, args: input } } : { text }];
      const usageMetadata = {
        promptTokenCount: TOKENS.input,
        candidatesTokenCount: TOKENS.output,
        totalTokenCount: 1100,
      };
      return [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }], usageMetadata }];
    },
  },
];

export async function startModel(script) {
  const turns = [];
  const server = createServer(async (request, response) => {
    const api = APIS.find(({ route }) => route.test(request.url));
    if (!api || request.method !== "POST") return void response.writeHead(404).end();
    const body = JSON.parse(Buffer.concat(await request.toArray()).toString());
    const outputs = api.outputs(body);
    const model = body.model ?? /models\/([^:]+)/.exec(request.url)[1];
    const turn = { api: api.name, prompt: api.prompts(body).join("\n"), turn: outputs.length, outputs, model, body };
    // opencode first asks for a title, with no tools.
    const isAside =
      api.name === "chat" &&
      !body.tools &&
      /title|You name conversations/i.test(textOf(body.messages[0].content).slice(0, 200));
    if (!isAside) turns.push({ ...turn, at: Date.now() });
    const reply = isAside ? { text: "A title" } : await script(turn);

    if (reply.status) {
      response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
      return void response.end(JSON.stringify({ type: "error", error: reply.error }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of api.events(reply.shell ? api.shell(reply.shell, body) : reply, turns.length, model)) {
      const name = event.type ? `event: ${event.type}\n` : "";
      response.write(`${name}data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.closeAllConnections();
    server.close();
  };
  return { url: `http://127.0.0.1:${(server.address() as { port: number }).port}`, turns, close };
}
