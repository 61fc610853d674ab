// Times aotc's module and onnxruntime-web in turns, and prints each one's fastest, in microseconds of CPU time.
// The working directory has the files that web.py wrote.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const TURN_MICROSECONDS = 10000;
const race = JSON.parse(readFileSync("race.json"));

async function aotc() {
  const { exports } = (await WebAssembly.instantiate(readFileSync(race.module))).instance;
  new Uint8Array(exports.memory.buffer).set(readFileSync("image.bin"), exports.image());
  exports.reset();
  return () => {
    if (exports.run() !== 0) throw new Error("the model returned an error");
  };
}

async function onnxruntime() {
  const ort = createRequire(`${race.packages}/`)("onnxruntime-web");
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(readFileSync("peer.onnx"), { logSeverityLevel: 4 });
  const tensor = ({ type, values, shape }) => new ort.Tensor(type, values, shape);
  const feeds = Object.fromEntries(race.inputs.map((input) => [input.name, tensor(input)]));
  return () => session.run(feeds);
}

async function microseconds(once, count) {
  const start = process.cpuUsage();
  for (let k = 0; k < count; k++) await once();
  const { user, system } = process.cpuUsage(start);
  return (user + system) / count;
}

const engines = { aotc: await aotc(), onnxruntime: await onnxruntime() };
const best = { aotc: Infinity, onnxruntime: Infinity };
for (let turn = 0; turn <= race.turns; turn++) {
  for (const [name, once] of Object.entries(engines)) {
    await once();
    const count = Math.max(1, Math.round(TURN_MICROSECONDS / Math.max(best[name], 1)));
    best[name] = Math.min(best[name], await microseconds(once, count));
  }
}
console.log(JSON.stringify(best));
