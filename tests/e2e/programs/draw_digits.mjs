// Draws on the example's page with pointer events, and returns what the page says.
const circle = (x, y, across, down) =>
  Array.from({ length: 25 }, (_, i) => [
    x + across * Math.sin((i * Math.PI) / 12),
    y - down * Math.cos((i * Math.PI) / 12),
  ]);

const DIGITS = {
  0: [circle(140, 140, 55, 100)],
  2: [[[90, 70], [120, 40], [165, 50], [175, 100], [90, 235], [200, 235]]],
  3: [[[90, 55], [150, 40], [180, 80], [130, 130], [190, 175], [170, 230], [90, 225]]],
  6: [[[160, 40], [110, 100], [95, 190], [130, 235], [185, 215], [180, 165], [105, 165]]],
  7: [[[80, 50], [200, 50], [120, 240]], [[110, 145], [205, 145]]],
};

export async function main() {
  const frame = Object.assign(document.createElement('iframe'), { src: 'index.html' });
  await new Promise((resolve) => (document.body.appendChild(frame).onload = resolve));
  const element = (id) => frame.contentDocument.getElementById(id);
  while (element('status').textContent.startsWith('Loading'))
    await new Promise((resolve) => setTimeout(resolve, 20));
  const { left, top } = element('paper').getBoundingClientRect();
  const send = (type, [x, y]) =>
    element('paper').dispatchEvent(
      new PointerEvent(type, { clientX: left + x, clientY: top + y, buttons: 1 }),
    );
  const answers = {};
  for (const [digit, strokes] of Object.entries(DIGITS)) {
    for (const stroke of strokes)
      stroke.forEach((point, i) => send(i ? 'pointermove' : 'pointerdown', point));
    answers[digit] = element('answer').textContent;
    element('clear').click();
  }
  return { status: element('status').textContent, answers, left: element('answer').textContent };
}
