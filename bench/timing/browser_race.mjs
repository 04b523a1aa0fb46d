// The page's part of `python -m bench browser`: runtimes take turns on the job in job.json.
import { load } from './model.mjs';

const ARRAYS = { 1: Float32Array, 2: Uint8Array, 6: Int32Array, 7: BigInt64Array };
const bytesOf = async (path) => new Uint8Array(await (await fetch(path)).arrayBuffer());

async function dnnc(job, inputs) {
  const model = await load({ threads: job.threads });
  if (model.threads !== job.threads) throw new Error(`only ${model.threads} threads started`);
  const feeds = Object.fromEntries(inputs.map(({ name, data, shape }) => [name, { data, shape }]));
  return () => model.run(feeds)[job.output].data;
}

// Through the C interface of its Emscripten module, with the calls that its JavaScript would make.
async function onnxruntime(job, inputs) {
  const [ALL_OPTIMIZATIONS, ONLY_ERRORS, ON_CPU] = [99, 3, 1];
  const ort = await (await import(`./${job.peer}`)).default({ numThreads: job.threads });
  const put = (array) => {
    const address = ort._malloc(array.byteLength);
    ort.HEAPU8.set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength), address);
    return address;
  };
  const list = (numbers) => put(Uint32Array.from(numbers));
  const text = (name) => put(new TextEncoder().encode(`${name}\0`));
  const word = (address) => ort.getValue(address, '*');
  ort._OrtInit(job.threads, ONLY_ERRORS);
  ort.asyncInit?.();
  const options = ort._OrtCreateSessionOptions(
    ALL_OPTIMIZATIONS, true, true, 0, false, 0, 0, ONLY_ERRORS, 0, 0);
  const model = await bytesOf('model.onnx');
  const session = await ort._OrtCreateSession(put(model), model.length, options);
  if (!session) throw new Error('ONNX Runtime refuses the model');
  const names = list(inputs.map(({ name }) => text(name)));
  const values = list(inputs.map(({ type, data, shape }) =>
    ort._OrtCreateTensor(type, put(data), data.byteLength, list(shape), shape.length, ON_CPU)));
  const [outputName, output, found] = [list([text(job.output)]), list([0]), list([0, 0, 0, 0])];
  const runOptions = ort._OrtCreateRunOptions(ONLY_ERRORS, 0, false, 0);
  return async () => {
    ort.setValue(output, 0, '*');
    if (await ort._OrtRun(session, names, values, inputs.length, outputName, 1, output, runOptions))
      throw new Error('ONNX Runtime fails to run');
    ort._OrtGetTensorData(word(output), found, found + 4, found + 8, found + 12);
    const result = new Float32Array(ort.HEAPU8.buffer, word(found + 4), job.elements).slice();
    ort._OrtFree(word(found + 8));
    ort._OrtReleaseTensor(word(output));
    return result;
  };
}

async function timesOf(run, milliseconds) {
  const times = [];
  for (const start = performance.now(); performance.now() - start < milliseconds; ) {
    const before = performance.now();
    await run();
    times.push(performance.now() - before);
  }
  return times;
}

export async function main() {
  const job = await (await fetch('job.json')).json();
  const read = async (it) => ({ ...it, data: new ARRAYS[it.type]((await bytesOf(it.file)).buffer) });
  const inputs = await Promise.all(job.inputs.map(read));
  const racers = [];
  for (const start of job.peer ? [dnnc, onnxruntime] : [dnnc]) {
    const run = await start(job, inputs);
    racers.push({ name: start.name, run, output: Array.from(await run()), times: [] });
  }
  // The engine optimises a function only once it is hot.
  for (const { run } of racers) for (let i = 0; i < 3; i++) await timesOf(run, 400);
  for (let round = 0; round < job.rounds; round++) {
    for (const { run, times } of racers) {
      await new Promise((resolve) => setTimeout(resolve, 200)); // for the other's threads to sleep
      times.push(...(await timesOf(run, 400)));
    }
  }
  return racers;
}
