// The page's building blocks: data in, elements out. Text only ever becomes text nodes.

/** More segment boundaries or group positions than this would not be told apart on one bar. */
const MAX_MARKS = 60;
/** The rows that a table of rules, groups or subjects shows. */
const MAX_ROWS = 200;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

const styled = (className, ...children) => element("span", { className }, ...children);
const figure = (number) => number.toLocaleString("en-US");
const empty = (message) => element("p", { className: "empty" }, message);
const linkButton = (onclick, ...children) => element("button", { className: "link", onclick }, ...children);
const placeName = (topic, partition) => (partition == null ? (topic ?? "") : `${topic}/${partition}`);

function inUnits(amount, units) {
  const [name, size] = units.findLast(([, size]) => amount >= size) ?? units[0];
  return `${Number((amount / size).toFixed(1))} ${name}`;
}

const byteSize = (bytes) => inUnits(bytes, [["B", 1], ["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30]]);
const duration = (ms) => inUnits(ms, [["ms", 1], ["s", 1e3], ["min", 6e4], ["h", 36e5], ["d", 864e5]]);

function utcTime(ms) {
  const date = new Date(ms);
  return ms < 0 || Number.isNaN(date.getTime()) ? String(ms) : date.toISOString().replace("T", " ").slice(0, -1);
}

function withRest(shown, total) {
  return total > MAX_ROWS ? [shown, empty(`and ${figure(total - MAX_ROWS)} more`)] : [shown];
}

function table(headings, items, cells, whenEmpty) {
  if (items.length === 0) return [empty(whenEmpty)];
  const row = (tag, contents) => element("tr", {}, contents.map((content) => element(tag, {}, content)));
  const body = element("tbody", {}, items.slice(0, MAX_ROWS).map((item) => row("td", cells(item))));
  return withRest(element("table", {}, element("thead", {}, row("th", headings)), body), items.length);
}

function brokerChips({ brokers, coordinator }) {
  return brokers.map(({ id, address, up }) => {
    const role = !up ? " stopped" : id === coordinator && brokers.length > 1 ? " coordinator" : "";
    return styled(up ? "broker" : "broker stopped", `${id} `, styled("faint", address + role));
  });
}

/** The log from offset 0 to its end. `positions` are `{group, offset}`; a click hands its offset to `onpick`. */
function logBar(log, positions, onpick) {
  const scale = Math.max(log.end_offset, 1);
  const share = (offset) => Math.min(offset / scale, 1) * 100;
  const mark = (className, from, title, to) => {
    const node = element("span", { className, title });
    node.style.left = `${share(from)}%`;
    if (to != null) node.style.width = `${share(to) - share(from)}%`;
    return node;
  };
  const range = (className, name, from, to) => (to > from ? mark(className, from, `${name}: ${from} to ${to - 1}`, to) : null);
  const step = Math.ceil(log.segments.length / MAX_MARKS);
  const boundaries = log.segments.filter((segment, index) => index % step === 0 && segment.base_offset > log.start_offset);
  let lastTag = -Infinity;
  const pins = positions.toSorted((a, b) => a.offset - b.offset).slice(0, MAX_MARKS).flatMap(({ group, offset }) => {
    const lost = offset < log.start_offset || offset > log.end_offset;
    const pin = mark(lost ? "pin lost" : "pin", offset, `${group} is at ${offset}${lost ? ", outside the log" : ""}`);
    if (share(offset) - lastTag < 30) return [pin];
    lastTag = share(offset);
    const tag = styled(lost ? "tag bad" : "tag", `${group} ${figure(offset)}`);
    if (lastTag > 70) tag.style.right = `${100 - lastTag}%`;
    else tag.style.left = `${lastTag}%`;
    return [pin, tag];
  });
  const bar = element(
    "div",
    { className: "bar" },
    range("deleted", "deleted", 0, log.start_offset),
    range("stable", "stable", log.start_offset, log.last_stable_offset),
    range("unstable", "behind an open transaction", log.last_stable_offset, log.high_watermark),
    range("hidden", "above the high watermark", log.high_watermark, log.end_offset),
    boundaries.map(({ base_offset }) => mark("segment", base_offset, `a segment begins at ${base_offset}`)),
    mark("start", log.start_offset, `the log starts at ${log.start_offset}`),
    pins,
  );
  bar.onclick = (event) => {
    const box = bar.getBoundingClientRect();
    onpick(Math.round(((event.clientX - box.left) / box.width) * scale));
  };
  return bar;
}

function partitionRow({ topic, log, positions, chosen }, { select, truncate }) {
  const name = placeName(topic, log.partition);
  const leader = log.leader == null ? "no leader" : `leader ${log.leader}`;
  const title = linkButton(() => select(topic, log), name, element("small", {}, `${leader} · epoch ${log.leader_epoch}`));
  const figures = Object.entries({
    start: figure(log.start_offset),
    stable: figure(log.last_stable_offset),
    watermark: figure(log.high_watermark),
    size: byteSize(log.size_bytes),
  }).map(([term, value]) => element("div", {}, element("dt", {}, term), element("dd", {}, value)));
  const bar = logBar(log, positions, (offset) => truncate(topic, log, offset));
  const row = element("div", { className: chosen ? "partition chosen" : "partition" }, title, bar);
  row.append(element("dl", { className: "figures" }, figures));
  row.dataset.name = name;
  return row;
}

/** A key or value as the records route gives it: text, base64 or null, and perhaps cut. */
function content(object, name) {
  const [text, encoded, size] = [object[name], object[`${name}_base64`], object[`${name}_size`]];
  const rest = size == null ? null : styled("faint", ` … ${byteSize(size)} in all`);
  if (encoded != null) return [styled("faint", "base64 "), encoded, rest];
  return [text ?? styled("faint", "null"), rest];
}

function recordTable(records, truncateBefore) {
  const cells = (record) => [
    String(record.offset),
    styled("faint", utcTime(record.timestamp_ms)),
    record.marker ? "" : styled("text", content(record, "key")),
    record.marker ? styled("faint", `${record.marker} marker`) : styled("text", content(record, "value")),
    record.headers.map((header) => styled("text", content(header, "key"), ": ", content(header, "value"))),
    styled("faint", record.producer_id == null ? "" : `${record.producer_id}${record.transactional ? " · transactional" : ""}`),
    linkButton(() => truncateBefore(record.offset), "truncate before"),
  ];
  return table(["offset", "time (UTC)", "key", "value", "headers", "producer", ""], records, cells, "No records here.");
}

function ruleTable(rules, remove) {
  const cells = ({ id, api, action, hits, times, skip, never_fired, ...fields }) => {
    const details = Object.entries(skip > 0 ? { ...fields, skip } : fields).map(([name, value]) => `${name}=${value}`);
    return [
      String(id),
      [`${action} on ${api}`, styled("text", details.join(" "))],
      styled(never_fired ? "faint bad" : "faint", never_fired ? "never fired" : `${hits} of ${times || "∞"}`),
      linkButton(() => remove(id), "remove"),
    ];
  };
  return table(["id", "rule", "hits", ""], rules, cells, "None. POST one to /v1/faults.");
}

function groupTable(groups, highWatermark) {
  const behind = ({ topic, partition, offset }) => Math.max((highWatermark(topic, partition) ?? 0) - offset, 0);
  const cells = ({ id, state, members, offsets }) => [
    styled("text", id),
    state,
    String(members.length),
    figure(offsets.reduce((lag, position) => lag + behind(position), 0)),
  ];
  return table(["group", "state", "members", "lag"], groups, cells, "None yet.");
}

function subjectList(subjects) {
  if (subjects.length === 0) return [empty("None yet.")];
  const entries = subjects.slice(0, MAX_ROWS).map(({ subject, versions, id, schema_type, schema }) => {
    const facts = styled("faint", ` ${schema_type} · version ${versions.at(-1)} · id ${id}`);
    return element("details", {}, element("summary", {}, subject, facts), element("pre", {}, schema));
  });
  return withRest(element("div", {}, entries), subjects.length);
}

function journalTable(entries) {
  const cells = (entry) => [
    styled("faint", utcTime(entry.time_ms).slice(11)),
    [entry.api, styled("faint", entry.version == null ? "" : ` v${entry.version}`)],
    styled("text", entry.client_id),
    styled("text", placeName(entry.topic, entry.partition)),
    String(entry.offset ?? ""),
    entry.error ? styled("bad", entry.error) : styled("faint", entry.bytes > 0 ? byteSize(entry.bytes) : "ok"),
    entry.fault == null ? "" : `rule ${entry.fault}`,
  ];
  const headings = ["time (UTC)", "api", "client", "partition", "offset", "result", "fault"];
  return table(headings, entries, cells, "None yet.");
}

