// Each finding opens on its facts and the waterfall of its example.

function findingsSection({ title, findings, total, silenced }) {
  return [
    h("h2", {}, title),
    findings.length ? findings.map(findingCard) : h("p.card.padded", {}, "Nothing stands out."),
    leftOut(findings.length, total, "findings"),
    silenced.map((line) => h("p.muted", {}, `Silenced: ${line}`)),
  ].flat();
}

function findingCard(finding) {
  const meter = h("span.meter", {}, h("i", { style: { width: along(finding.fraction) } }));
  const summary = h(
    "summary",
    {},
    h("span.share", {}, finding.share && [finding.share, meter]),
    h(
      "span.what",
      {},
      h("span", {}, h("span.rule", {}, finding.rule), " in ", h("b", {}, finding.endpoint)),
      h("code", {}, finding.subject),
    ),
    h("span.saving", {}, finding.saving && `saves ${finding.saving}`),
  );
  const body = h("div.body", {}, h("dl", {}, finding.facts.flatMap(fact)), finding.example && waterfall(finding.example));
  return h("details.card.finding", {}, summary, body);
}

function fact({ label, kind, text }, at) {
  const marked = () => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
  const content = kind === "prose" ? text : kind === "advice" ? marked() : h("code", {}, text);
  return [h("dt", {}, label ?? (at === 0 && "subject")), h("dd", {}, content)];
}

function waterfall({ lanes, atMs, durationMs, title }) {
  const bar = (kind) => ([start, end]) =>
    h(`i.${kind}`, { style: { left: along(start / 1e3), width: along((end - start) / 1e3) } });
  const row = (lane) =>
    h(
      `div.lane.${lane.isSubject ? "subject" : ""}`,
      { title: lane.name },
      h("span.name", { style: { paddingLeft: `${Math.min(lane.depth, 12) * 11}px` } }, lane.count > 1 && h("b", {}, `×${whole(lane.count)} `), lane.name),
      h("span.track", {}, lane.running.map(bar(lane.isSubject ? "found" : lane.kind)), lane.critical.map(bar("critical"))),
      h("span.time", {}, lane.time),
    );
  const rows = h("div.lanes", { tabindex: 0, role: "group", "aria-label": "Spans" }, lanes.map(row));
  return h(
    "figure.waterfall",
    {},
    h(
      "figcaption",
      {},
      h("span", {}, h("b", {}, title), ` took ${duration(durationMs)}, ${atMs ? `${duration(atMs)} into` : "at the start of"} the run`),
      legend(["found", "this finding"], ["call", "calls"], ["span", "spans"], ["critical", "critical path"]),
    ),
    h("div.lane.head", {}, h("span", {}), timeAxis(durationMs), h("span", {})),
    rows,
  );
}

/** Scrolls an opened waterfall to what its finding is about. */
function revealSubject({ target }) {
  const lanes = target.open && target.querySelector(".lanes");
  const subject = lanes && lanes.querySelector(".subject");
  if (subject && subject.offsetTop > lanes.clientHeight / 2) lanes.scrollTop = subject.offsetTop - 80;
}
