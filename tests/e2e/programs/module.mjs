// Uses the ES modules of several bundles as a user would, in Node or in a browser. It throws on a
// surprise, and otherwise returns the network's outputs.
import * as cache from './cache/cache.mjs';
import * as lookup from './lookup/lookup.mjs';
import * as net from './net/net.mjs';
import * as text from './text/text.mjs';

function expectSame(actual, expected) {
  const [a, b] = [actual, expected].map((value) =>
    JSON.stringify(value, (_, it) => (ArrayBuffer.isView(it) ? Array.from(it, Number) : it)),
  );
  if (a !== b) throw new Error(`${a} should be ${b}`);
}

async function expectError(action, code, words) {
  const error = await (async () => action())().then(() => new Error('no error'), (it) => it);
  if (error.name !== 'ModelError' || error.code !== code || !error.message.includes(words))
    throw new Error(`expected ${code} with "${words}", but got ${error.code}: ${error.stack}`);
}

const longs = (...numbers) => BigInt64Array.from(numbers, BigInt);

async function useLookup() {
  const model = await lookup.load({ threads: 2, poolBytes: 1024 });
  expectSame(model.inputs[1], { name: 'scales', type: 'float32', shape: ['n', 1], labels: [] });
  const feeds = (ids, count = 5) => ({
    ids: { data: longs(...ids), shape: [ids.length] },
    scales: { data: new Float32Array(ids.length).fill(10), shape: [ids.length, 1] },
    count: longs(count),
  });
  const usual = { rows: { data: [50, 60, 10, 20], shape: [2, 2] }, total: { data: [10], shape: [] } };
  const kept = model.run(feeds([2, 0]));
  expectSame(model.run(feeds([])).rows, { data: [], shape: [0, 2] });
  expectSame(model.run(feeds([1], 100000)).total.data, [4999950000]); // the pool grows
  expectSame(model.run(feeds(Array(1000).fill(1))).rows.data.slice(-2), [30, 40]);
  expectSame(kept, usual);
  expectSame(model.outputShapes({ ids: [7], scales: [7, 1] }), { rows: [7, 2], total: [] });

  const changed = (change) => () => model.run({ ...feeds([2, 0]), ...change });
  await expectError(() => model.run(feeds([3])), 'VALUE', 'Gather');
  await expectError(() => model.run(feeds([1], 2 ** 30)), 'POOL', 'pool');
  await expectError(changed({ scales: feeds([1]).scales }), 'SHAPE', "'scales'");
  await expectError(changed({ ids: longs(1, 2) }), 'SHAPE', 'needs a shape');
  await expectError(changed({ ids: { data: longs(1), shape: [2] } }), 'SHAPE', '1 elements');
  await expectError(changed({ ids: { data: longs(), shape: [-1] } }), 'ARGUMENT', 'whole number');
  await expectError(changed({ count: new Int32Array(1) }), 'ARGUMENT', 'BigInt64Array');
  await expectError(changed({ count: undefined }), 'ARGUMENT', "'count' is missing");
  await expectError(changed({ idz: 1 }), 'ARGUMENT', "no input 'idz'");
  expectSame(changed({})(), usual);
  model.close();
  await expectError(changed({}), 'ARGUMENT', 'closed');
  await expectError(() => lookup.load({ thread: 2 }), 'ARGUMENT', "no option 'thread'");
  await expectError(() => lookup.load({ weights: 'x' }), 'ARGUMENT', 'embedded');
  await expectError(() => lookup.load(null), 'ARGUMENT', 'give an object');
  await expectError(() => lookup.load({ wasm: 7 }), 'ARGUMENT', 'a URL');
  const cutShort = 'data:,%03env%06memory%02%01%01';
  await expectError(() => lookup.load({ wasm: cutShort }), 'ARGUMENT', 'damaged');
  (await lookup.load({ threads: 1, wasm: new URL('./lookup/lookup.wasm', import.meta.url).href })).close();
}

async function useCache() {
  await expectError(() => cache.load({ threads: 1 }), 'ARGUMENT', 'needs maxDims');
  const model = await cache.load({ threads: 1, maxDims: { batch: 1, tokens: 2, past: 3 } });
  const add = (...ids) => model.run({ ids: { data: longs(...ids), shape: [1, ids.length] } }).scores;
  add(0, 1);
  expectSame(model.outputShapes({ ids: [1, 1] }), { scores: [1, 1, 3] });
  expectSame(add(0), { data: [50000, 50300, 50000], shape: [1, 1, 3] });
  await expectError(() => add(0), 'FULL', "'past'");
  model.truncateCache(1);
  expectSame(add(1).data, [50300, 50603]);
  model.reset();
  expectSame(model.cacheLength, 0);
}

async function useText() {
  const model = await text.load({ threads: 1 });
  const words = { data: ['naïve ', '', '\u{1f600}'.repeat(10000)], shape: [3] };
  const doubled = { data: words.data.map((it) => it + it), shape: [3] };
  expectSame(model.run({ words }), { doubled, '\ufeff"same"': words });
  await expectError(() => model.run({ words: { data: [1], shape: [1] } }), 'ARGUMENT', 'strings');
}

async function useNetwork(threads) {
  const model = await net.load({ threads });
  const run = (sizes) => {
    const feeds = model.inputs.map(({ name, shape: declared }) => {
      const shape = declared.map((extent) => sizes[extent] ?? extent);
      const length = shape.reduce((a, b) => a * b, 1);
      return [name, { shape, data: Float32Array.from({ length }, (_, i) => ((i * 37) % 64) / 32 - 1) }];
    });
    return Object.values(model.run(Object.fromEntries(feeds))).map(({ data }) => Array.from(data));
  };
  const outputs = run({ batch: 1, side: 9 });
  const larger = run({ batch: 3, side: 64 }); // the memory grows while the workers live
  for (let i = 0; i < 10; i++) expectSame(run({ batch: 1, side: 9 }), outputs);
  model.close();
  return { threads: model.threads, outputs, larger };
}

export async function main() {
  await useLookup();
  await useCache();
  await useText();
  const missing = new URL('./missing', import.meta.url);
  await expectError(() => net.load({ weights: missing }), 'WEIGHTS', 'cannot read');
  await expectError(() => net.load({ weights: new Uint8Array(99) }), 'WEIGHTS', 'not a weights');
  await expectError(() => net.load({ maxMemory: 0, threads: 1, maxDims: { side: 999 } }), 'MEMORY', 'bytes');
  return [await useNetwork(1), await useNetwork(3)];
}
