// Between the caller's inputs and outputs, and the model's ports. A tensor of numbers is one port.
// A tensor of strings is two: their bytes, and then where each ends.
import { expect, expectCount, expectKeys } from './bundle_errors.mjs';

const [TENSOR, BYTES, ENDS] = [0, 4, 5];

export const product = (shape) => shape.reduce((count, extent) => count * extent, 1);

const decoder = new TextDecoder('utf-8', { ignoreBOM: true }); // which keeps a leading U+FEFF
export const decodeText = (bytes) => decoder.decode(bytes);

class Numbers {
  /** `position` is that of the port which has the value's shape. */
  constructor(port, position) {
    Object.assign(this, { port, position, name: port.name, type: port.type });
  }

  /** The shape of each port. `shape` may be left out if the model fixes it. */
  portShapes(shape) {
    const { name, extents } = this.port;
    if (shape === undefined && extents.every((extent) => extent >= 0)) return [extents];
    const isShape = Array.isArray(shape) && shape.length === extents.length;
    expect(isShape, 'SHAPE', `input '${name}' needs a shape of ${extents.length} axes`);
    for (const extent of shape) expectCount(extent, `each extent of input '${name}'`, 0);
    return [shape];
  }

  toPorts(data, givenShape) {
    const { name, Type } = this.port;
    const isTyped = data?.[Symbol.toStringTag] === Type.name;
    expect(isTyped, 'ARGUMENT', `the data of input '${name}' must be a ${Type.name}`);
    const shape = this.portShapes(givenShape).at(-1);
    const message = `input '${name}' has ${data.length} elements, but the shape [${shape}]`;
    expect(data.length === product(shape), 'SHAPE', message);
    return [{ data, shape }];
  }

  fromPorts(tensors) {
    return tensors[this.position];
  }
}

class Strings extends Numbers {
  type = 'string';

  portShapes(shape) {
    return [[0], ...super.portShapes(shape)];
  }

  toPorts(texts, shape) {
    const areTexts = Array.isArray(texts) && [...texts].every((text) => typeof text === 'string');
    expect(areTexts, 'ARGUMENT', `the data of input '${this.name}' must be an array of strings`);
    const encoder = new TextEncoder();
    let end = 0;
    const ends = BigInt64Array.from(texts, (text) => BigInt((end += encoder.encode(text).length)));
    const bytes = new Uint8Array(end);
    texts.forEach((text, i) => encoder.encodeInto(text, bytes.subarray(Number(ends[i - 1] ?? 0))));
    return [{ data: bytes, shape: [end] }, ...super.toPorts(ends, shape)];
  }

  fromPorts(tensors) {
    const [{ data: bytes }, { data: ends, shape }] = tensors.slice(this.position - 1);
    const text = (end, i) => decodeText(bytes.subarray(Number(ends[i - 1] ?? 0), Number(end)));
    return { data: Array.from(ends, text), shape };
  }
}

export function valuesOf(ports) {
  return ports.flatMap((port, position) => {
    const message = `'${port.name}' is a sequence or an optional, which only the C interface takes`;
    expect([TENSOR, BYTES, ENDS].includes(port.role), 'ARGUMENT', message);
    return port.role === BYTES ? [] : new (port.role === ENDS ? Strings : Numbers)(port, position);
  });
}

/** What the caller's object holds for each input. */
export function byInput(inputs, given) {
  const names = inputs.map(({ name }) => name);
  expectKeys(given, names, 'input');
  return names.map((name) => (Object.hasOwn(given, name) ? given[name] : undefined));
}

/** One tensor for each port. */
export function portTensors(inputs, feeds) {
  return byInput(inputs, feeds).flatMap((value, i) => {
    expect(value, 'ARGUMENT', `input '${inputs[i].name}' is missing`);
    const isBare = ArrayBuffer.isView(value) || Array.isArray(value);
    return isBare ? inputs[i].toPorts(value) : inputs[i].toPorts(value.data, value.shape);
  });
}
