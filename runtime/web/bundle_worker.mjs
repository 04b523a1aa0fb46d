// A worker that lends its thread to the model. It gets the module and the memory, then a stack.
import { importsFor, isNode, nodeModule } from './bundle_instance.mjs';

let exports;

function receive(port, { module, memory, index, top }) {
  if (module) ({ exports } = new WebAssembly.Instance(module, importsFor(module, memory)));
  port.postMessage('ready');
  if (module) return;
  exports.useStack(top);
  exports.serve(index);
}

if (isNode) {
  nodeModule('worker_threads').then(({ parentPort }) =>
    parentPort.on('message', (message) => receive(parentPort, message)),
  );
} else {
  globalThis.onmessage = ({ data }) => receive(globalThis, data);
}
