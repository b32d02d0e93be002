// BullMQ's side of the row on Redis's CPU. Arguments: the role, Redis's port, the queue's name, and the role's own.
import { Queue, QueueEvents, Worker } from "bullmq";

const [role, port, name, ...rest] = process.argv.slice(2);
const connection = { host: "127.0.0.1", port: Number(port) };

// Sends the jobs one at a time, says so, and then waits for the result of each. BullMQ keeps results by default.
async function send(count, code) {
  const queue = new Queue(name, { connection });
  const events = new QueueEvents(name, { connection, autorun: false, lastEventId: "0" });
  for (let sent = 0; sent < count; sent++) {
    await queue.add("execute", { code });
  }
  console.log("sent");
  let left = count;
  events.on("completed", () => --left === 0 && process.exit(0));
  events.on("failed", () => process.exit(1));
  await events.run();
}

function work(slots) {
  new Worker(name, async () => null, { connection, concurrency: slots });
}

if (role === "send") {
  await send(Number(rest[0]), rest[1]);
} else {
  work(Number(rest[0]));
}
