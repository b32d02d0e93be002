// Sends one job and prints its reply as JSON. PADDOCK_REDIS and PADDOCK_QUEUE say where to.
//
//   node producer.mjs 'sum(params["xs"])' '{"params": {"xs": [1, 2, 3]}}'
import { randomUUID } from "node:crypto";
import { decode, encode, ExtensionCodec } from "@msgpack/msgpack";
import { Table, tableFromIPC } from "apache-arrow";
import Redis from "ioredis";

const WAIT_S = 330; // a job may run for 300 s

// A job with `"tables": "arrow"` sends each table as extension 5. Arrow wants aligned bytes, which a copy has.
const extensionCodec = new ExtensionCodec();
extensionCodec.register({ type: 5, encode: () => null, decode: (data) => tableFromIPC(new Uint8Array(data)) });

async function run(redis, queue, job) {
  const prefix = `paddock:{${queue}}`;
  await redis.lpush(`${prefix}:in`, Buffer.from(encode(job)));
  const popped = await redis.blpopBuffer(`${prefix}:reply:${job.run}:${job.iteration}`, WAIT_S);
  if (!popped) throw new Error(`no reply within ${WAIT_S} s; is a worker serving queue ${queue}?`);

  // A large reply leaves its value, output and artifacts in further keys. Joined, they are one map.
  const { more, ...reply } = decode(popped[1], { extensionCodec });
  if (!more) return reply;
  const parts = await Promise.all(more.map((key) => redis.getBuffer(key)));
  if (parts.includes(null)) throw new Error("the rest of the reply has expired");
  return { ...reply, ...decode(Buffer.concat(parts), { extensionCodec }) };
}

function asJson(key, value) {
  if (value instanceof Table) return value.toArray();
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return this[key] instanceof Uint8Array ? Buffer.from(this[key]).toString("base64") : value;
}

const [code, fields = "{}"] = process.argv.slice(2);
if (!code) {
  console.error("usage: node producer.mjs CODE [JSON of further job fields]");
  process.exit(2);
}
const url = process.env.PADDOCK_REDIS || "redis://localhost";
const redis = new Redis(url.replace(/^unix:\/\//, ""), { maxRetriesPerRequest: 3 });
redis.on("error", (error) => console.error(`Redis: ${error.message}`));
try {
  // With an id, a job that is sent again after a lost connection runs only once.
  const job = { run: `node-${randomUUID()}`, iteration: 0, id: randomUUID(), code, ...JSON.parse(fields) };
  const reply = await run(redis, process.env.PADDOCK_QUEUE || "default", job);
  console.log(JSON.stringify(reply, asJson, 2));
  process.exitCode = reply.status === "ok" ? 0 : 1;
} catch (error) {
  console.error(error.message);
  process.exitCode = error instanceof SyntaxError ? 2 : 3;
} finally {
  redis.disconnect();
}
