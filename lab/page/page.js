// The page's state, its requests to the admin API, and its controls.

const REFRESH_MS = 1000;
const PARTITIONS_PER_PAGE = 50;
const RECORDS_PER_PAGE = 25;
const JOURNAL_ENTRIES = 2000;

const byId = (id) => document.getElementById(id);
const state = {
  topics: [],
  logsByTopic: new Map(),
  groups: [],
  journal: [],
  page: 0,
  /** `{topic, partition, from}`; without `from`, the records shown are the latest. */
  selected: null,
  /** The offsets that the records shown begin and end at. */
  shown: { from: 0, next: 0 },
  /** `{topic, log}` while the dialog is open. */
  doomed: null,
  subjectsVersion: null,
};

async function call(method, path, body) {
  // Relative to the origin, since fetch refuses a base URL that holds credentials.
  const reply = await fetch(location.origin + path, { method, body: body && JSON.stringify(body) });
  const json = await reply.json();
  if (!reply.ok) throw new Error(json.error);
  return json;
}

const get = (path) => call("GET", path);
const partitionPath = (topic, partition) => `/v1/topics/${encodeURIComponent(topic)}/partitions/${partition}`;

/** Redraws only when the data has changed, so that focus and selected text survive a refresh. */
const drawn = new Map();
function draw(id, data, build) {
  const fingerprint = JSON.stringify(data);
  if (drawn.get(id) === fingerprint) return;
  drawn.set(id, fingerprint);
  byId(id).replaceChildren(...build(data));
}

function showStatus(message, isBad) {
  Object.assign(byId("status"), { textContent: message, className: isBad ? "bad" : "" });
}

const showFailure = (error) => showStatus(error instanceof TypeError ? "The broker does not answer." : error.message, true);
const findLog = (topic, partition) => state.logsByTopic.get(topic)?.[partition];

const isInternal = (topic) => topic.internal || topic.name.startsWith("_schemas");

function matchingPartitions() {
  const [name, index] = byId("filter").value.trim().toLowerCase().split("/");
  const isWanted = (topic) => topic.name.toLowerCase().includes(name) && (byId("internal").checked || !isInternal(topic));
  const logs = (topic) => topic.partitions.filter((log) => !index || String(log.partition) === index);
  return state.topics.filter(isWanted).flatMap((topic) => logs(topic).map((log) => ({ topic: topic.name, log })));
}

function drawPartitions() {
  const matching = matchingPartitions();
  state.page = Math.max(Math.min(state.page, Math.ceil(matching.length / PARTITIONS_PER_PAGE) - 1), 0);
  const first = state.page * PARTITIONS_PER_PAGE;
  const committed = state.groups.flatMap((group) => group.offsets.map((position) => ({ group: group.id, ...position })));
  const positions = Map.groupBy(committed, ({ topic, partition }) => placeName(topic, partition));
  const rows = matching.slice(first, first + PARTITIONS_PER_PAGE).map(({ topic, log }) => ({
    topic,
    log,
    positions: positions.get(placeName(topic, log.partition)) ?? [],
    chosen: state.selected?.topic === topic && state.selected.partition === log.partition,
  }));
  const verbs = { select, truncate: askToTruncate };
  draw("partitions", rows, () => (rows.length > 0 ? rows.map((row) => partitionRow(row, verbs)) : [empty("No partitions to show.")]));
  byId("pager").hidden = matching.length <= PARTITIONS_PER_PAGE;
  byId("shown").textContent = `${figure(first + 1)} to ${figure(first + rows.length)} of ${figure(matching.length)}`;
  byId("previous-page").disabled = first === 0;
  byId("next-page").disabled = first + rows.length === matching.length;
}

async function drawRecords() {
  const selected = state.selected;
  const log = selected && findLog(selected.topic, selected.partition);
  byId("detail").hidden = !log;
  if (!log) return;
  const { topic, partition } = selected;
  const from = Math.min(Math.max(selected.from ?? log.end_offset - RECORDS_PER_PAGE, log.start_offset), log.end_offset);
  const page = await get(`${partitionPath(topic, partition)}/records?offset=${from}&limit=${RECORDS_PER_PAGE}`);
  if (selected !== state.selected) return;
  state.shown = { from, next: page.next_offset };
  byId("selected").textContent = placeName(topic, partition);
  byId("older").disabled = from <= log.start_offset;
  byId("newer").disabled = page.next_offset >= log.end_offset;
  const truncateBefore = (offset) => askToTruncate(topic, findLog(topic, partition), offset);
  draw("records", [topic, partition, page.records], () => recordTable(page.records.toReversed(), truncateBefore));
}

function drawJournal() {
  const isWanted = (entry) => byId("internal").checked || entry.client_id !== "lowmark-registry";
  const isShown = (entry) => entry.fault != null || (isWanted(entry) && (!byId("trouble").checked || entry.error != null));
  draw("journal", state.journal.filter(isShown).slice(-MAX_ROWS).reverse(), journalTable);
}

async function refreshJournal() {
  if (byId("pause").checked) return;
  // Asking for the newest entry again shows whether a reset or a restart has dropped it.
  const newest = state.journal.at(-1);
  const entries = await get(`/v1/requests?since=${newest ? newest.seq - 1 : 0}&limit=${JOURNAL_ENTRIES}`);
  const carriesOn = newest != null && entries[0]?.seq === newest.seq && entries[0].time_ms === newest.time_ms;
  const earlier = carriesOn ? state.journal.filter((entry) => entry.seq < newest.seq) : [];
  state.journal = earlier.concat(entries).slice(-JOURNAL_ENTRIES);
  drawJournal();
}

async function refresh() {
  const paths = ["/v1/cluster", "/v1/topics", "/v1/groups", "/v1/faults"];
  const [cluster, topics, groups, rules] = await Promise.all(paths.map(get));
  Object.assign(state, { topics, groups, logsByTopic: new Map(topics.map((topic) => [topic.name, topic.partitions])) });
  const facts = [cluster.follower && "read-only follower", cluster.advance_ms > 0 && `clock +${duration(cluster.advance_ms)}`];
  showStatus([...facts.filter(Boolean), `version ${cluster.version}`].join(" · "), false);
  draw("brokers", { brokers: cluster.brokers, coordinator: cluster.coordinator }, brokerChips);
  drawPartitions();
  draw("rules", rules, () => ruleTable(rules, (id) => call("DELETE", `/v1/faults/${id}`).then(refresh).catch(showFailure)));
  const highWatermark = (topic, partition) => findLog(topic, partition)?.high_watermark;
  const watermarks = groups.map((group) => group.offsets.map(({ topic, partition }) => highWatermark(topic, partition)));
  draw("groups", [groups, watermarks], () => groupTable(groups, highWatermark));
  await Promise.all([refreshJournal(), drawRecords(), refreshSubjects(cluster.registry_replayed)]);
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden) await refresh().catch(showFailure);
  // A broker with very many partitions is asked less often.
  setTimeout(keepFresh, Math.max(REFRESH_MS, 4 * (performance.now() - began)));
}

const loadSubjects = () =>
  get("/v1/subjects").then(
    (subjects) => draw("subjects", subjects, subjectList),
    (error) => draw("subjects", error.message, (message) => [empty(message)]),
  );

/** Looking must not wake a sleeping registry: a test may be about to truncate its log under it. */
async function refreshSubjects(hasReplayed) {
  const topic = state.topics.find(({ name }) => name === "_schemas");
  const isAsleep = topic != null && !hasReplayed;
  const version = JSON.stringify([isAsleep, topic?.id, topic?.partitions[0].high_watermark]);
  if (version === state.subjectsVersion) return;
  state.subjectsVersion = version;
  byId("load-subjects").hidden = !isAsleep;
  if (isAsleep) draw("subjects", null, () => [empty("The registry has not read its log yet. Loading makes it.")]);
  else await loadSubjects();
}

function showRecordsFrom(from) {
  state.selected = { ...state.selected, from };
  return drawRecords().catch(showFailure);
}

async function select(topic, log) {
  state.selected = { topic, partition: log.partition };
  drawPartitions();
  await showRecordsFrom(undefined);
  byId("detail").scrollIntoView({ block: "nearest" });
}

function describeTruncation() {
  const { topic, log } = state.doomed;
  const before = byId("before").valueAsNumber;
  const isPassed = (at) => at.topic === topic && at.partition === log.partition && at.offset >= log.start_offset && at.offset < before;
  const passed = state.groups.filter((group) => group.offsets.some(isPassed)).map((group) => group.id);
  const loss = before > log.start_offset ? `Offsets ${log.start_offset} to ${before - 1} will be gone for good.` : "Nothing will be deleted.";
  byId("consequence").textContent = loss + (passed.length > 0 ? ` It passes the position of ${passed.slice(0, 5).join(", ")}.` : "");
}

function askToTruncate(topic, log, offset) {
  state.doomed = { topic, log };
  const [min, max] = [log.start_offset, log.high_watermark];
  Object.assign(byId("before"), { min, max, value: Math.min(Math.max(offset, min), max) });
  byId("confirm-title").textContent = `Truncate ${placeName(topic, log.partition)}?`;
  byId("refusal").textContent = "";
  describeTruncation();
  byId("confirm").showModal();
}

async function truncateAsConfirmed(event) {
  event.preventDefault();
  const { topic, log } = state.doomed;
  try {
    await call("POST", `${partitionPath(topic, log.partition)}/truncate`, { before: byId("before").valueAsNumber });
  } catch (error) {
    byId("refusal").textContent = error.message;
    return;
  }
  byId("confirm").close();
  await refresh().catch(showFailure);
}

function turnPage(page) {
  state.page = page;
  drawPartitions();
}

byId("filter").oninput = () => turnPage(0);
byId("internal").onchange = () => {
  turnPage(0);
  drawJournal();
};
byId("previous-page").onclick = () => turnPage(state.page - 1);
byId("next-page").onclick = () => turnPage(state.page + 1);
byId("older").onclick = () => showRecordsFrom(state.shown.from - RECORDS_PER_PAGE);
byId("newer").onclick = () => showRecordsFrom(state.shown.next);
byId("latest").onclick = () => showRecordsFrom(undefined);
byId("seek").onsubmit = (event) => {
  event.preventDefault();
  showRecordsFrom(byId("from").value === "" ? undefined : byId("from").valueAsNumber);
};
byId("truncate").onclick = () => {
  const { topic, partition } = state.selected;
  askToTruncate(topic, findLog(topic, partition), state.shown.from);
};
byId("before").oninput = describeTruncation;
byId("cancel").onclick = () => byId("confirm").close();
byId("confirm-form").onsubmit = truncateAsConfirmed;
byId("trouble").onchange = drawJournal;
byId("load-subjects").onclick = loadSubjects;
keepFresh();
