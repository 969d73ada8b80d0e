// Lists the tracks that sound like a file:  npm install && node similar.js FILE
import { homedir } from "node:os";
import { resolve } from "node:path";
import { decode, encode } from "@msgpack/msgpack";
import { Request } from "zeromq";

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

const file = process.argv[2] ?? exitWithError("usage: node similar.js FILE");
const stateDirectory = process.env.XDG_STATE_HOME || `${homedir()}/.local/state`;
const endpoint = process.env.TIMBREL_ENDPOINT || `ipc://${stateDirectory}/timbrel/socket`;

// ZeroMQ waits for ever for a daemon that is not there, unless it has timeouts.
const socket = new Request({ immediate: true, sendTimeout: 2000, receiveTimeout: 60000 });
socket.connect(endpoint);
const onTimeout = () => exitWithError(`no daemon answers at ${endpoint}`);
await socket.send(encode({ op: "similar", seeds: [resolve(file)], count: 10 })).catch(onTimeout);
const reply = decode((await socket.receive().catch(onTimeout))[0]);
if (!reply.ok) exitWithError(reply.error.message);
for (const { message } of reply.result.warnings ?? []) console.warn(`Warning: ${message}`);

// A path that is not UTF-8 comes as bytes, and `write` takes either form.
for (const { score, path } of reply.result.tracks) {
  for (const part of [score.toFixed(2), "\t", path, "\n"]) process.stdout.write(part);
}
