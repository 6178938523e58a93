// The flamegraph, drawn from the top down. Each frame is a button.

const FRAME_HEIGHT = 24;
const NARROWEST = 0.002;

function flameTree(noun, rows) {
  const root = { name: `all ${noun}s`, kind: "span", depth: 0, start: 0, time: 0, own: 0, count: 0, used: 0 };
  const frames = [root];
  const stack = [root];
  for (const [depth, name, kind, rule, count, time, own] of rows) {
    stack.length = Math.min(stack.length, depth + 1);
    const parent = stack.at(-1);
    const frame = { name, kind, rule, count, time, own, parent, depth: stack.length, start: parent.start + parent.used, used: 0 };
    frame.requests = parent.requests ?? count;
    parent.used += time;
    root.count += parent === root ? count : 0;
    stack.push(frame);
    frames.push(frame);
  }
  return [Object.assign(root, { time: root.used }), ...frames.slice(1)];
}

function flamegraph({ noun, frames: rows }) {
  const frames = flameTree(noun, rows);
  const root = frames[0];
  const canvas = h("div.frames", { role: "group", "aria-label": "Frames" });
  const status = h("p.status", { "aria-live": "polite" });
  const matched = h("span.muted", { "aria-live": "polite" });
  const search = h("input", { type: "search", placeholder: "Search frames", "aria-label": "Search frames", oninput: () => draw() });
  const reset = h("button", { onclick: () => zoom(root) }, "Reset zoom");
  let top = root;

  const isWithin = (frame, above) => !!frame && (frame === above || isWithin(frame.parent, above));
  const matches = (frame) => search.value !== "" && `${frame.name} ${frame.rule ?? ""}`.toLowerCase().includes(search.value.toLowerCase());

  function describe(frame) {
    const each = (nanos) => duration(nanos / 1e6 / (frame.requests ?? root.count));
    status.replaceChildren(
      h("code", {}, frame.name),
      `${percent(frame.time / root.time)}, ${each(frame.time)} a ${noun} (${each(frame.own)} its own), ${whole(frame.count)} in all`,
    );
  }

  function zoom(frame) {
    top = frame;
    draw();
    frame.button.focus({ preventScroll: true });
    describe(frame);
  }

  function button(frame) {
    const isAbove = frame.depth < top.depth;
    const [left, width] = isAbove ? [0, 1] : [(frame.start - top.start) / top.time, frame.time / top.time];
    const look = matches(frame) ? "match" : frame.rule ? "found" : frame.kind;
    const show = () => describe(frame);
    const style = { left: along(left), width: along(width), top: `${frame.depth * FRAME_HEIGHT}px` };
    const attributes = { style, tabindex: frame === top ? 0 : -1, onclick: () => zoom(frame), onpointerenter: show, onfocus: show };
    return (frame.button = h(`button.frame.${look}.${isAbove ? "above" : ""}`, attributes, frame.rule ? `${frame.name} [${frame.rule}]` : frame.name));
  }

  function draw() {
    const shown = frames.filter((frame) => isWithin(top, frame) || (frame.time >= top.time * NARROWEST && isWithin(frame, top)));
    canvas.replaceChildren(...shown.map(button));
    canvas.style.height = `${(Math.max(...shown.map((frame) => frame.depth)) + 1) * FRAME_HEIGHT}px`;
    canvas.onkeydown = (event) => move(event, shown);
    reset.disabled = top === root;
    const isCounted = (frame) => !!frame && (matches(frame) || isCounted(frame.parent));
    const time = frames.filter((frame) => matches(frame) && !isCounted(frame.parent)).reduce((sum, frame) => sum + frame.time, 0);
    matched.textContent = search.value && `${percent(time / root.time)} of the time matches`;
  }

  function move(event, shown) {
    const frame = shown.find((frame) => frame.button === event.target);
    const level = shown.filter((other) => other.depth === frame.depth);
    const targets = {
      ArrowUp: frame.parent,
      ArrowDown: shown.find((other) => other.parent === frame),
      ArrowLeft: level[level.indexOf(frame) - 1],
      ArrowRight: level[level.indexOf(frame) + 1],
    };
    if (event.key === "Escape") zoom(root);
    if (event.key in targets) event.preventDefault();
    targets[event.key]?.button.focus();
  }

  draw();
  describe(root);
  const key = legend(["found", "findings"], ["call", "calls"], ["span", "spans"], ["wait", "queues"]);
  return h("div.card.padded.flame", {}, h("div.tools", {}, search, reset, matched, key), canvas, status);
}
