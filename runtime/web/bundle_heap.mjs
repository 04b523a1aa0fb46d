// The module's memory, and the C structures in it. bundle_exports.c asserts the offsets used here.
import { ModelError } from './bundle_errors.mjs';
import { decodeText } from './bundle_values.mjs';

// By ONNX's numbers. A type without an array of its own is held as its bits.
const TYPES = {
  1: ['float32', Float32Array],
  2: ['uint8', Uint8Array],
  3: ['int8', Int8Array],
  4: ['uint16', Uint16Array],
  5: ['int16', Int16Array],
  6: ['int32', Int32Array],
  7: ['int64', BigInt64Array],
  9: ['bool', Uint8Array],
  10: ['float16', Uint16Array],
  11: ['float64', Float64Array],
  12: ['uint32', Uint32Array],
  13: ['uint64', BigUint64Array],
  16: ['bfloat16', Uint16Array],
  17: ['float8e4m3fn', Uint8Array],
  18: ['float8e4m3fnuz', Uint8Array],
  19: ['float8e5m2', Uint8Array],
  20: ['float8e5m2fnuz', Uint8Array],
  21: ['uint4', Uint8Array],
  22: ['int4', Int8Array],
  23: ['float4e2m1', Uint8Array],
  24: ['float8e8m0', Uint8Array],
  25: ['uint2', Uint8Array],
  26: ['int2', Int8Array],
  27: ['float6e2m3', Uint8Array],
  28: ['float6e3m2', Uint8Array],
};

/** Growing the memory replaces its buffer, so no view of it is kept. */
export class Heap {
  #exports;
  #memory;

  constructor({ exports, memory }) {
    this.#exports = exports;
    this.#memory = memory;
  }

  allocate(bytes, purpose) {
    const address = bytes < 2 ** 31 ? this.#exports.allocate(bytes) >>> 0 : 0;
    if (!address) throw new ModelError('MEMORY', `no memory for the ${bytes} bytes of ${purpose}`);
    return address;
  }

  array(Type, address, length) {
    return new Type(this.#memory.buffer, address >>> 0, length);
  }

  #word(address) {
    return this.array(Uint32Array, address, 1)[0];
  }

  #numbers(address, count) {
    return Array.from(this.array(BigInt64Array, address, count), Number);
  }

  setNumbers(address, numbers) {
    this.array(BigInt64Array, address, numbers.length).set(numbers.map(BigInt));
  }

  text(address) {
    const bytes = this.array(Uint8Array, address);
    return decodeText(bytes.slice(0, bytes.indexOf(0)));
  }

  dim(address) {
    const [min, max] = this.#numbers(address + 8, 2);
    return { name: this.text(this.#word(address)), min, max };
  }

  port(address) {
    const [nameAt, role, number, rank] = this.array(Uint32Array, address, 4);
    const name = this.text(nameAt);
    const [type, Type] = TYPES[number];
    const texts = this.array(Uint32Array, this.#word(address + 112), this.#word(address + 116));
    const labels = Array.from(texts, (text) => this.text(text));
    return { name, role, number, type, Type, labels, extents: this.#numbers(address + 16, rank) };
  }

  /** Of a bundle_tensor or a bundle_shape. */
  shape(address) {
    return this.#numbers(address + 8, this.#word(address + 4));
  }

  /** Of a bundle_shape. */
  elements(address) {
    return this.#numbers(address + 104, 1)[0];
  }

  setShape(tensor, typeNumber, shape) {
    this.array(Int32Array, tensor, 2).set([typeNumber, shape.length]);
    this.setNumbers(tensor + 8, shape);
  }

  data(tensor) {
    return this.#word(tensor + 104);
  }

  /** Gives a tensor room for so many bytes, and tells whether it had less. */
  reserve(tensor, bytes, purpose) {
    if (bytes <= this.#word(tensor + 108)) return false;
    this.#exports.release(this.data(tensor));
    this.array(Uint32Array, tensor + 104, 2).fill(0);
    const data = this.allocate(bytes, purpose);
    this.array(Uint32Array, tensor + 104, 2).set([data, bytes]);
    return true;
  }

  /** The addresses of so many zeroed structures, one after another. */
  structures(count, bytes) {
    const first = this.allocate(count * bytes, 'tensors');
    this.array(Uint8Array, first, count * bytes).fill(0);
    return Array.from({ length: count }, (_, i) => first + i * bytes);
  }
}
