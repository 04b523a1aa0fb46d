// Makes an instance of the WebAssembly module, and the workers that lend it their threads.
// One file serves with threads and without, so both give the same bits.
import { attempt, expect } from './bundle_errors.mjs';

const PAGE_BYTES = 1 << 16;
const MOST_PAGES = 65535; // as the Makefile links it
const BAD_DESCRIPTOR = 8;

export const isNode = Boolean(globalThis.process?.versions?.node) && !globalThis.document;

export const nodeModule = (name) =>
  import(/* webpackIgnore: true */ /* @vite-ignore */ `node:${name}`);

/** The C library mentions files, but the module never opens one. */
export function importsFor(module, memory) {
  const calls = WebAssembly.Module.imports(module).filter(({ kind }) => kind === 'function');
  const refusals = calls.map(({ name }) => [name, () => BAD_DESCRIPTOR]);
  return { env: { memory }, wasi_snapshot_preview1: Object.fromEntries(refusals) };
}

/** How many threads to use, if the caller wants so many; undefined leaves the choice. */
export async function usableThreads(wanted) {
  const MOST_BY_DEFAULT = 8;
  if (isNode) {
    const system = await nodeModule('os');
    return wanted ?? Math.min(system.availableParallelism(), MOST_BY_DEFAULT);
  }
  if (!globalThis.crossOriginIsolated || !globalThis.Worker) return 1;
  return wanted ?? Math.min(navigator.hardwareConcurrency, MOST_BY_DEFAULT);
}

/** The import of the memory: its name, then a byte of flags, then the fewest pages in LEB128. */
function findMemoryImport(code) {
  const name = new TextEncoder().encode('\x03env\x06memory\x02');
  const start = code.findIndex((_, at) => name.every((byte, i) => code[at + i] === byte));
  expect(start >= 0, 'ARGUMENT', 'the .wasm file is not the module of a dnnc bundle');
  const flagsAt = start + name.length;
  let pages = 0;
  for (let at = flagsAt + 1, weight = 1; ; at++, weight *= 128) {
    pages += (code[at] & 127) * weight;
    if (!(code[at] & 128)) return { flagsAt, pages };
  }
}

/** Each call of `ask` sends a message, and waits for the answer. */
async function newWorker() {
  if (isNode) {
    const [threads, { once }] = await Promise.all(['worker_threads', 'events'].map(nodeModule));
    const file = new URL('./bundle_worker.mjs', import.meta.url);
    const worker = new threads.Worker(file, { execArgv: [] });
    const ask = (message) => (worker.postMessage(message), once(worker, 'message'));
    return { ask, detach: () => worker.unref(), stop: () => worker.terminate() };
  }
  const worker = new Worker(new URL('./bundle_worker.mjs', import.meta.url), { type: 'module' });
  const ask = (message) =>
    new Promise((resolve, reject) => {
      worker.onmessage = resolve;
      worker.onerror = worker.onmessageerror = reject;
      worker.postMessage(message);
    });
  return { ask, detach: () => {}, stop: () => worker.terminate() };
}

/** Undefined if the page forbids it, which only leaves more for the other threads. */
async function workerWithInstance(module, memory) {
  let worker;
  try {
    worker = await newWorker();
    await worker.ask({ module, memory });
    return worker;
  } catch {
    worker?.stop();
    return undefined;
  }
}

async function lendThreads(exports, workers) {
  const bytes = exports.stackBytes();
  const stacks = workers.map(() => exports.allocate(bytes) >>> 0).filter(Boolean);
  await Promise.all(stacks.map((stack, index) => workers[index].ask({ index, top: stack + bytes })));
  exports.countWorkers(stacks.length);
  for (const worker of workers) worker.detach();
}

/** `code` is the module's bytes, which this changes. */
export async function instantiate(code, threads, maxMemory) {
  const HAS_MAXIMUM = 1;
  const IS_SHARED = 2;
  const shared = threads > 1;
  const { flagsAt, pages } = findMemoryImport(code);
  code[flagsAt] = HAS_MAXIMUM | (shared ? IS_SHARED : 0);
  const failure = 'the .wasm file is damaged, or this engine cannot compile it';
  const module = await attempt('ARGUMENT', failure, () => WebAssembly.compile(code));
  const maximum = Math.min(Math.max(Math.floor(maxMemory / PAGE_BYTES), pages), MOST_PAGES);
  const reserve = () => new WebAssembly.Memory({ initial: pages, maximum, shared });
  const memory = await attempt('MEMORY', 'cannot reserve the memory; lower maxMemory', reserve);
  const { exports } = await WebAssembly.instantiate(module, importsFor(module, memory));

  // Each instance writes the module's first data into the memory, so nothing runs until all exist.
  const length = Math.min(threads - 1, exports.mostWorkers());
  const started = Array.from({ length }, () => workerWithInstance(module, memory));
  const workers = (await Promise.all(started)).filter(Boolean);
  exports._initialize();
  await lendThreads(exports, workers);
  return { exports, memory, stop: () => workers.forEach((worker) => worker.stop()) };
}
