// Makes one call with an official SDK at its default settings. It prints a line
// when a stream's first text arrives, and then the result as JSON.
import { createRequire } from "node:module";

const { modules, url, api, request } = JSON.parse(process.argv[2]);
const require = createRequire(modules + "/");
const { OpenAI } = require("openai");
const { Anthropic } = require("@anthropic-ai/sdk");

let requests = 0;
const options = { apiKey: "client-key", fetch: (...args) => (requests++, fetch(...args)) };
const openai = new OpenAI({ ...options, baseURL: url + "/v1" });
const anthropic = new Anthropic({ ...options, baseURL: url });
const messages = [{ role: "user", content: "hi" }];
const { tokens, ...fields } = request;

const { models, create, whole, part } = {
  chat: {
    models: openai.models,
    create: () => openai.chat.completions.create({ messages, max_tokens: tokens, ...fields }),
    whole: (reply) => reply.choices[0].message.content,
    part: (chunk) => chunk.choices[0]?.delta.content,
  },
  responses: {
    models: openai.models,
    create: () => openai.responses.create({ input: "hi", max_output_tokens: tokens, ...fields }),
    whole: (reply) => reply.output_text,
    part: (event) => event.delta,
  },
  messages: {
    models: anthropic.models,
    create: () => anthropic.messages.create({ messages, max_tokens: tokens, ...fields }),
    whole: (reply) => reply.content[0].text,
    part: (event) => event.delta?.text,
  },
}[api];

const result = { text: "", models: [] };
for await (const model of models.list()) result.models.push(model.id);
requests = 0;
try {
  const { data, response } = await create().withResponse();
  result.target = response.headers.get("backstop-target");
  if (request.stream) {
    for await (const item of data) {
      const text = part(item) ?? "";
      if (text && !result.text) console.log("streaming");
      result.text += text;
    }
  } else {
    result.text = whole(data);
  }
} catch (error) {
  if (!(error instanceof OpenAI.APIError || error instanceof Anthropic.APIError)) throw error;
  result.status = error.status;
  result.code = error.code ?? error.error?.error?.code ?? error.message;
}
console.log(JSON.stringify({ ...result, requests }));
