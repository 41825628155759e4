// A consumer in amqplib that reconnects by itself: node_worker.js STORE [FLAW]
const amqp = require("amqplib");
const fs = require("fs");

const [store, flaw] = process.argv.slice(2);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const has = (id) => fs.existsSync(store) && fs.readFileSync(store, "utf8").includes(id);

async function handle(channel, message) {
  if (flaw === "early-ack") channel.ack(message);
  const settles = flaw !== "early-ack" && flaw !== "auto-ack";
  let id;
  try {
    id = JSON.parse(message.content).id;
  } catch {
    if (settles) channel.reject(message, flaw === "requeues-poison");
    return;
  }
  await sleep(20);
  if (flaw === "not-idempotent" || !has(id)) fs.appendFileSync(store, `${id}\n`);
  if (settles) channel.ack(message);
}

async function consumeUntilLost() {
  const connection = await amqp.connect(process.env.AMQP_URL);
  const lost = new Promise((resolve) => connection.on("close", resolve));
  connection.on("error", () => {});
  const channel = await connection.createChannel();
  await channel.assertQueue("orders", { durable: true });
  if (flaw !== "no-prefetch") await channel.prefetch(10);
  const onMessage = (message) => {
    if (message) handle(channel, message).catch(() => {});
    else if (flaw !== "ignores-cancel") connection.close();
  };
  await channel.consume("orders", onMessage, { noAck: flaw === "auto-ack" });
  await lost;
}

(async () => {
  do {
    await consumeUntilLost().catch((error) => console.error(error.message));
    await sleep(200);
  } while (flaw !== "never-reconnects");
  await sleep(3600_000);
})();
