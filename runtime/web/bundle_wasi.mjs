// Runs a WASI program in Node: node bundle_wasi.mjs PROGRAM [ARGUMENT...]
// It sees the working folder, and the folders of the absolute paths among its arguments.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, isAbsolute } from 'node:path';
import { setFlagsFromString } from 'node:v8';

// With fast calls, Node crashes if opening a file sets off the garbage collector.
setFlagsFromString('--no-turbo-fast-api-calls');
process.removeAllListeners('warning'); // that WASI is experimental
const { WASI } = await import('node:wasi');

const args = process.argv.slice(2);
const folders = ['.', ...args.filter(isAbsolute).map(dirname).filter(existsSync)];
const preopens = Object.fromEntries(folders.map((folder) => [folder, folder]));
const wasi = new WASI({ version: 'preview1', args, preopens, returnOnExit: true });
const imports = { wasi_snapshot_preview1: wasi.wasiImport };
const { instance } = await WebAssembly.instantiate(readFileSync(args[0]), imports);
process.exitCode = wasi.start(instance);
