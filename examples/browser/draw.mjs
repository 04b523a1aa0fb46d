// Names the digit that is drawn on the page's canvas.
import { load } from './build/digits.mjs';

const element = (id) => document.getElementById(id);
const paper = element('paper');
const meters = Array.from({ length: 10 }, () => document.createElement('meter'));
let strokes = []; // each is a list of points

function trace(canvas, lineWidth, place) {
  const pen = Object.assign(canvas.getContext('2d'), { lineWidth, lineCap: 'round', lineJoin: 'round' });
  pen.clearRect(0, 0, canvas.width, canvas.height);
  for (const stroke of strokes) {
    pen.beginPath();
    pen.moveTo(...place(stroke[0]));
    for (const point of stroke) pen.lineTo(...place(point));
    pen.stroke();
  }
  return pen;
}

// The model learned from upright digits that fill the height of 32 by 32 dots. It sees the share of
// ink in each square of 4 by 4.
function toImage() {
  const [DOTS, PEN, WIDEST] = [32, 5, 16];
  const [xs, ys] = [0, 1].map((axis) => strokes.flat().map((point) => point[axis]));
  const span = (values) => Math.max(...values) - Math.min(...values) || 1;
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const yScale = (DOTS - PEN) / span(ys);
  const xScale = Math.min(yScale, WIDEST / span(xs));
  const [x0, y0] = [middle(xs), middle(ys)];
  const place = ([x, y]) => [DOTS / 2 + (x - x0) * xScale, DOTS / 2 + (y - y0) * yScale];
  const { data } = trace(new OffscreenCanvas(DOTS, DOTS), PEN, place).getImageData(0, 0, DOTS, DOTS);
  const image = new Float32Array(8 * 8);
  for (let y = 0; y < DOTS; y++)
    for (let x = 0; x < DOTS; x++)
      image[(y >> 2) * 8 + (x >> 2)] += data[4 * (y * DOTS + x) + 3] / (255 * 16);
  return image;
}

function update(model) {
  trace(paper, 18, (point) => point);
  const chances = strokes.length ? model.run({ image: toImage() }).probabilities.data : [];
  meters.forEach((meter, digit) => (meter.value = chances[digit] ?? 0));
  const best = Math.max(...chances);
  element('answer').textContent = strokes.length
    ? `This is a ${chances.indexOf(best)}, with probability ${best.toFixed(2)}.`
    : '';
}

function listen(model) {
  const add = ({ clientX, clientY }) => {
    const { left, top } = paper.getBoundingClientRect();
    strokes.at(-1).push([clientX - left, clientY - top]);
    update(model);
  };
  paper.onpointerdown = (event) => {
    strokes.push([]);
    add(event);
  };
  paper.onpointermove = (event) => {
    if (event.buttons && strokes.length) add(event);
  };
  element('clear').onclick = () => {
    strokes = [];
    update(model);
  };
}

for (const meter of meters) element('chances').appendChild(document.createElement('li')).append(meter);
try {
  // So small a model gains nothing from threads. It asks for two only to show how.
  const model = await load({ threads: 2 });
  listen(model);
  element('status').textContent = `Ready, on ${model.threads > 1 ? 'two threads' : 'one thread'}.`;
} catch (error) {
  element('status').textContent = `The model did not load: ${error.message}`;
}
