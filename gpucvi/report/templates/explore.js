// What the reader has picked: a level, a cluster, a row, a search. Users' text is only ever set as text.
(() => {
  const find = (selector, within = document) => within.querySelector(selector);
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const plot = find("#map");
  if (!plot) return;
  const data = JSON.parse(find("#map-data").textContent);
  const NOISE = "#b4b4b4", FAINT = "#e3e6eb";
  const state = { level: data.answer, cluster: -1, dot: -1, query: "", changes: false };
  const everyDot = data.rows.map((_, dot) => dot), isNoise = new Set(data.noise);
  const tooltip = find("#tooltip"), picked = find("#picked"), search = find("#search");
  const number = (value) => value.toLocaleString("en");
  let bright = everyDot;

  function element(tag, text, className = "") {
    return Object.assign(document.createElement(tag), { textContent: text, className });
  }

  const entryOf = (cluster) => find(`.clusters[data-level="${state.level}"] [data-cluster="${cluster}"]`);
  const colourOf = (level, dot) => level.colours[level.labels[dot]] ?? NOISE;

  function describeRow(dot) {
    const level = data.levels[state.level], cluster = level.labels[dot], facts = [];
    if (cluster < 0) facts.push("in no cluster");
    else if (level.colours.length > 1) facts.push(`cluster ${cluster}`);
    if (state.level === data.answer) {
      if (isNoise.has(dot) && cluster >= 0) facts.push("noise");
      if (data.certainty) facts.push(`certainty ${(data.certainty[dot] / 100).toFixed(2)}`);
    } else if (data.levels[data.answer].colours.length > 1) {
      facts.push(`cluster ${data.levels[data.answer].labels[dot]} in the answer`);
    }
    const heading = element("p", facts.map((fact) => ` · ${fact}`).join(""));
    heading.prepend(element("strong", `Row ${data.rows[dot]}`));
    return [heading, ...data.columns.map(([name, values]) => {
      const line = element("p", values[dot]);
      line.prepend(element("span", `${name}: `, "soft"));
      return line;
    })];
  }

  function hover(dot, at) {
    tooltip.hidden = dot < 0;
    if (dot < 0) return;
    tooltip.replaceChildren(...describeRow(dot));
    const [a, b] = at, { offsetWidth: w, offsetHeight: h } = tooltip;
    tooltip.style.left = `${Math.max(0, Math.min(a + 14, plot.clientWidth - w))}px`;
    tooltip.style.top = `${b + 16 + h > plot.clientHeight ? Math.max(0, b - 12 - h) : b + 16}px`;
  }

  function pickDot(dot) {
    const level = data.levels[state.level];
    update({ dot, cluster: dot < 0 || level.colours.length < 2 || state.query ? -1 : level.labels[dot] });
    const entry = entryOf(state.cluster), list = entry?.closest(".clusters");
    if (entry) list.scrollTop += entry.getBoundingClientRect().top - list.getBoundingClientRect().top - 60;
  }

  const map = makeMap(plot, data, hover, pickDot);

  function matches(dot) {
    return String(data.rows[dot]) === state.query
      || data.columns.some(([, values]) => values[dot].toLowerCase().includes(state.query));
  }

  function update(change) {
    Object.assign(state, change);
    const level = data.levels[state.level], answer = data.levels[data.answer];
    const isAnswer = level === answer, byColour = new Map([[NOISE, []]]), faint = [];
    bright = [];
    for (const dot of everyDot) {
      const colour = colourOf(level, dot);
      const isWanted = (state.cluster < 0 || level.labels[dot] === state.cluster)
        && (!state.changes || isAnswer || level.matches[level.labels[dot]] !== answer.labels[dot])
        && (!state.query || matches(dot));
      (isWanted ? bright : faint).push(dot);
      if (!isWanted) continue;
      const shade = isAnswer && isNoise.has(dot) ? NOISE : colour;
      (byColour.get(shade) ?? byColour.set(shade, []).get(shade)).push(dot);
    }
    if (state.query && bright.length === 1) state.dot = bright[0];
    const [noise, ...layers] = [...byColour].map(([colour, dots]) => ({ colour, dots }));
    layers.sort((a, b) => b.dots.length - a.dots.length);
    const doubtful = new Set(level.doubtful);
    const tags = level.tags.filter(([cluster]) => state.cluster < 0 || cluster === state.cluster);
    map.show({
      layers: [{ colour: FAINT, dots: faint, isFaint: true }, noise, ...layers],
      isFew: bright.length < 200,
      ringed: state.dot,
      tags: tags.map(([cluster, dot]) => ({
        dot,
        text: `${cluster}${doubtful.has(cluster) ? "?" : ""} ${level.words[cluster] ?? ""}`.trim(),
      })),
    });

    for (const part of all("[data-level]")) {
      const isCurrent = Number(part.dataset.level) === state.level;
      part.classList.toggle("current", isCurrent);
      if (part.matches("button")) part.setAttribute("aria-pressed", isCurrent);
    }
    const entry = entryOf(state.cluster);
    for (const button of all(".cluster [aria-pressed=true]")) button.setAttribute("aria-pressed", false);
    if (entry) find("button", entry).setAttribute("aria-pressed", true);
    find("#changes").closest("label").hidden = isAnswer || answer.colours.length < 2;
    find("#zoom-to").disabled = !faint.length || !bright.length;

    const lines = state.dot < 0 ? [] : describeRow(state.dot);
    if (entry) {
      const line = element("p", find(".description", entry)?.textContent ?? "");
      line.prepend(element("strong", `Cluster ${state.cluster} `));
      lines.push(line);
    }
    if (faint.length) {
      lines.push(element("p", `${number(bright.length)} of ${number(everyDot.length)} dots are picked out.`, "soft"));
    }
    picked.replaceChildren(...lines);
  }

  for (const button of all("button[data-level]")) {
    // A picked row is followed to its cluster on the new level.
    button.addEventListener("click", () => {
      const level = Number(button.dataset.level), dot = state.dot;
      const { labels, colours } = data.levels[level];
      update({ level, cluster: dot >= 0 && state.cluster >= 0 && colours.length > 1 ? labels[dot] : -1 });
    });
  }
  find("#explore").addEventListener("click", (event) => {
    const entry = event.target.closest(".cluster");
    if (!entry || String(getSelection())) return;
    const cluster = Number(entry.dataset.cluster);
    update({ cluster: cluster === state.cluster ? -1 : cluster, dot: -1 });
    if (state.cluster >= 0) plot.scrollIntoView({ block: "nearest" });
  });
  search.addEventListener("input", () => update({ query: search.value.trim().toLowerCase(), cluster: -1, dot: -1 }));
  find("#changes").addEventListener("change", (event) => update({ changes: event.target.checked }));
  find("#zoom-in").addEventListener("click", () => map.zoomBy(2));
  find("#zoom-out").addEventListener("click", () => map.zoomBy(0.5));
  find("#zoom-to").addEventListener("click", () => map.zoomTo(bright));
  find("#reset").addEventListener("click", () => {
    [search.value, find("#changes").checked] = ["", false];
    map.reset();
    update({ cluster: -1, dot: -1, query: "", changes: false });
  });
  update({});
})();
