// The exception that the module throws, and checks of the caller's arguments.

const CODES = [
  'OK', 'ARGUMENT', 'SHAPE', 'VALUE', 'CAPACITY', 'POOL',
  'MEMORY', 'WEIGHTS', 'PROCESSOR', 'DEVICE', 'FULL',
];

export class ModelError extends Error {
  name = 'ModelError';

  /** `code` is a name from CODES, or its position. */
  constructor(code, message, options) {
    super(message, options);
    this.code = CODES[code] ?? code;
  }
}

export function expect(holds, code, message) {
  if (!holds) throw new ModelError(code, message);
}

/** Turns what the engine throws into a ModelError. */
export async function attempt(code, failure, action) {
  try {
    return await action();
  } catch (cause) {
    throw new ModelError(code, `${failure}: ${cause.message}`, { cause });
  }
}

export function expectCount(value, name, least, most = 2 ** 31 - 1) {
  const holds = Number.isInteger(value) && value >= least && value <= most;
  expect(holds, 'ARGUMENT', `${name} must be a whole number from ${least} to ${most}`);
}

export function expectKeys(given, names, kind) {
  const known = names.join(', ') || 'none';
  const isRecord = typeof given === 'object' && given && !ArrayBuffer.isView(given);
  expect(isRecord, 'ARGUMENT', `give an object with each ${kind} by name; there are: ${known}`);
  for (const name of Object.keys(given))
    expect(names.includes(name), 'ARGUMENT', `there is no ${kind} '${name}'; there are: ${known}`);
}
