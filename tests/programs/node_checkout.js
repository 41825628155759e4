// A publisher in amqplib that sends a batch and exits: node_checkout.js STORE [FLAW]
const amqp = require("amqplib");
const { randomUUID } = require("crypto");
const fs = require("fs");

const [store, flaw] = process.argv.slice(2);

(async () => {
  const connection = await amqp.connect(process.env.AMQP_URL);
  const channel = await connection.createConfirmChannel();
  await channel.assertExchange("shop", "topic");
  await channel.assertQueue("orders", { arguments: { "x-queue-type": "quorum" } });
  await channel.bindQueue("orders", "shop", "order.*");
  const returned = new Set();
  channel.on("return", (message) => returned.add(message.properties.messageId));
  const sends = Array.from({ length: 30 }, () => {
    const messageId = randomUUID();
    const options = { messageId, persistent: true, mandatory: flaw !== "not-mandatory" };
    return new Promise((resolve) =>
      channel.publish("shop", "order.placed", Buffer.from("an order"), options, (error) => {
        const isStored = (!error || flaw === "ignores-nacks") && !returned.has(messageId);
        if (isStored) fs.appendFileSync(store, `${messageId}\n`);
        resolve();
      }),
    );
  });
  await Promise.all(sends);
  await connection.close();
})();
