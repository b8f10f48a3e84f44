// Builds attempts, leftovers and timelines when they are opened. Data only ever becomes text nodes.
const data = JSON.parse(document.getElementById("drilldown-data").textContent);
const dialog = document.getElementById("drilldown");
const MARKS = { pass: "✓", fail: "✕", infra: "!" };
const OUTCOMES = { pass: "pass", fail: "fail", infra: "infra failure" };
const ROLES = ["carrier", "residue", "noise"];
const MOST_NAMED_STEPS = 8;
const LABELS = new Map(Object.entries(data.labels ?? {}));
const ALL_ATTEMPTS = "All its attempts, of every kind";
const NO_OUTPUT = "Task output is left out, as it may hold secrets. The option --include-output adds it.";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const keyOf = (leftover) => `${leftover.kind}:${leftover.name}`;
const taskOf = (attempt) => data.tasks[attempt.task].id;

function fillWhenOpened(details, build) {
  const fill = () => details.open && details.children.length === 1 && details.append(build());
  details.addEventListener("toggle", fill);
  fill();
  return details;
}

const fold = (title, build) => fillWhenOpened(element("details", "fold", element("summary", "", title)), build);

function paged(items, build, firstPage = 20) {
  const list = element("div");
  const more = element("button", "more");
  const show = (count) => {
    const shown = list.children.length;
    list.append(...items.slice(shown, shown + count).map(build));
    more.hidden = list.children.length === items.length;
    more.textContent = `Show more (${(items.length - list.children.length).toLocaleString("en")} left)`;
  };
  more.addEventListener("click", () => show(200));
  show(firstPage);
  return element("div", "", list, more);
}

// Carriers lead, and noise is folded.
function byRole(items, leftoverOf, build) {
  const [carriers, residue, noise] = ROLES.map((role) => items.filter((item) => leftoverOf(item).role === role));
  const folded = noise.length && fold(`Logs and caches: ${plural(noise.length, "leftover")}`, () => paged(noise, build));
  return element("div", "", paged([...carriers, ...residue], build, 12), folded);
}

function leftoverName(leftover) {
  const badge = leftover.role === "carrier" && element("span", "badge carrier", "changes a result");
  return element("p", "leftover", element("code", "", keyOf(leftover)), badge);
}

function leftoverList(indexes) {
  return byRole(indexes.map((index) => data.leftovers[index]), (leftover) => leftover, (leftover) => {
    const facts = [leftover.change, leftover.detail, leftover.files && plural(leftover.files, "file")];
    const line = leftoverName(leftover);
    line.append(element("span", "muted", facts.filter(Boolean).join(" · ")));
    return line;
  });
}

function attemptFacts(attempt) {
  const usage = attempt.usage ?? {};
  const seconds = (value) => (value === undefined ? value : `${value} s`);
  const memory = usage.peak_memory_bytes;
  return {
    Reward: attempt.reward,
    Cause: data.causes[attempt.cause],
    Evidence: attempt.evidence,
    Notes: attempt.notes && element("div", "", ...attempt.notes.map((note) => element("p", "", note))),
    "Refused hosts": attempt.refused_hosts?.join(", "),
    Machine: attempt.machine,
    "Wall time": seconds(usage.wall_seconds),
    "CPU time": seconds(usage.cpu_seconds),
    "Held back by the CPU limit": seconds(usage.throttled_seconds),
    "Waited for a CPU": seconds(usage.cpu_wait_seconds),
    "Peak memory": memory && `${(memory / 2 ** 20).toFixed(1)} MiB`,
    "Kills for memory": usage.oom_kills,
    "Processes refused": usage.refused_forks,
    Tokens: attempt.tokens?.toLocaleString("en"),
    Cost: attempt.cost,
    "Left behind": attempt.leftovers && leftoverList(attempt.leftovers),
  };
}

function attemptCard(attempt) {
  const outcome = element("span", `toned ${attempt.outcome}`, `${MARKS[attempt.outcome]} ${OUTCOMES[attempt.outcome]}`);
  const facts = element("dl", "facts");
  for (const [term, value] of Object.entries(attemptFacts(attempt))) {
    if (value === undefined) continue;
    facts.append(element("dt", "", term), element("dd", "", value instanceof Node ? value : String(value)));
  }
  const title = element("h3", "", outcome, ` · ${data.arms[attempt.arm]} · ${attempt.circumstance ?? `trial ${attempt.trial}`}`);
  const cut = attempt.output_cut && `The first ${plural(attempt.output_cut, "character")} are only in report.json.`;
  const output = attempt.output ? element("pre", "", attempt.output) : data.has_output && element("p", "footnote", "It printed nothing.");
  return element("article", "attempt", title, facts, cut && element("p", "footnote", cut), output);
}

// The end of the output is where a failure shows.
function showEnds() {
  for (const output of dialog.querySelectorAll("pre:not(.shown)")) {
    output.className = "shown";
    output.scrollTop = output.scrollHeight;
  }
}

// `which` says in words what `isCounted` selects.
function fillDialog(task, isCounted, which) {
  const all = data.attempts.filter((attempt) => attempt.task === task);
  const counted = all.filter(isCounted);
  const attempts = counted.length ? counted : all;
  const passes = attempts.filter((attempt) => attempt.outcome === "pass").length;
  const tally = `${counted.length ? which : ALL_ATTEMPTS}: ${passes.toLocaleString("en")} of ${attempts.length.toLocaleString("en")} passed.`;
  const showAll = attempts.length < all.length && element("button", "", `Show all ${plural(all.length, "attempt")} of this task`);
  if (showAll) {
    showAll.addEventListener("click", () => {
      fillDialog(task, () => true, ALL_ATTEMPTS);
      dialog.querySelector("header button").focus();
    });
  }
  dialog.querySelector("h2").textContent = data.tasks[task].id;
  dialog.querySelector(".contents").replaceChildren(element(
    "div",
    "",
    element("p", "counted", element("span", "", all.length ? tally : "It has not run."), showAll),
    !data.has_output && element("p", "footnote", NO_OUTPUT),
    paged(attempts, attemptCard),
  ));
}

// Where the reader was, while a dialog is open.
let openedFrom = null;

function openAttempts(button, task, isCounted = () => true, which = ALL_ATTEMPTS) {
  fillDialog(task, isCounted, which);
  openedFrom = { button, top: scrollY };
  history.pushState({ isDialog: true }, "");
  dialog.showModal();
  dialog.scrollTop = 0;
  showEnds();
}

function placed(part, steps, from, to = from) {
  part.style.left = `${((from + 0.5) / steps) * 100}%`;
  if (to !== from) part.style.width = `${((to - from) / steps) * 100}%`;
  return part;
}

const headingLane = (title, part) => element("div", "lane", element("p", "muted", title), part);

function namedSteps(attempts) {
  const buttons = attempts.map((attempt) => {
    const name = LABELS.get(taskOf(attempt)) ?? taskOf(attempt);
    const button = element("button", "", name, element("span", `toned ${attempt.outcome}`, MARKS[attempt.outcome]));
    button.title = button.ariaLabel = `${taskOf(attempt)}: ${attempt.outcome}`;
    button.addEventListener("click", () => openAttempts(button, attempt.task, (other) => other === attempt, "This attempt"));
    return button;
  });
  return [headingLane("Attempts, in the order they ran", element("div", "steps", ...buttons))];
}

// Too many attempts to name: mark only those that did not pass, in a lane for each outcome.
function markedSteps(attempts) {
  const ends = element("div", "steps ends", element("span", "", "1"), element("span", "", `${attempts.length}`));
  const lanes = ["fail", "infra"].map((outcome) => {
    const line = element("div", "span");
    attempts.forEach((attempt, position) => {
      if (attempt.outcome !== outcome) return;
      const tick = element("span", `tick ${outcome}`);
      tick.title = taskOf(attempt);
      line.append(placed(tick, attempts.length, position));
    });
    return line.children.length && headingLane(`${MARKS[outcome]} ${outcome}: ${line.children.length}`, line);
  });
  return [headingLane("Attempts, in the order they ran", ends), ...lanes];
}

function stayLane(stay, attempts) {
  const leftover = data.leftovers[stay.leftover];
  const removed = stay.removed_at !== undefined;
  const beside = attempts.slice(stay.left_at + 1, removed ? stay.removed_at + 1 : undefined);
  const end = removed ? `removed by ${taskOf(attempts[stay.removed_at])}` : "never removed";
  const story = `Left by ${taskOf(attempts[stay.left_at])}, ${end}; ${plural(beside.length, "task")} ran while it was there`;
  const neighbours = () => paged(beside, (attempt) =>
    element("p", "", element("code", "", taskOf(attempt)), " ", element("span", `toned ${attempt.outcome}`, attempt.outcome)));
  const bar = element("div", `stay ${leftover.role}${removed ? " removed" : ""}`);
  placed(bar, attempts.length, stay.left_at, stay.removed_at ?? attempts.length - 0.5);
  return element("div", "lane", leftoverName(leftover), element("div", "span", bar), fold(story, neighbours));
}

function timelineChart(timeline) {
  const attempts = timeline.attempts.map((index) => data.attempts[index]);
  const steps = attempts.length > MOST_NAMED_STEPS ? markedSteps(attempts) : namedSteps(attempts);
  const lanes = byRole(timeline.stays, (stay) => data.leftovers[stay.leftover], (stay) => stayLane(stay, attempts));
  lanes.className = "lanes";
  return element("div", "", ...steps, lanes);
}

document.querySelector(".matrix tbody")?.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const cell = button.parentElement;
  const task = Number(cell.parentElement.dataset.task);
  const { arm } = cell.closest("table").rows[0].cells[cell.cellIndex].dataset;
  if (arm) openAttempts(button, task, (attempt) => attempt.arm === arm, `Its attempts under “${data.arms[arm]}”`);
  else openAttempts(button, task);
});
for (const button of document.querySelectorAll("[data-attempts]")) {
  const { attempts: task, which, arms, alone, finding } = button.dataset;
  const isCounted = (attempt) =>
    (!arms || arms.split(" ").includes(attempt.arm)) &&
    (!alone || alone === String(Boolean(attempt.is_alone))) &&
    (!finding || attempt.counted_for?.includes(finding));
  button.addEventListener("click", () => openAttempts(button, Number(task), isCounted, which));
}
dialog.querySelector("header button").addEventListener("click", () => dialog.close());
// The dialog's children fill it, so only a click on the backdrop lands on the dialog itself.
dialog.addEventListener("click", (event) => (event.target === dialog ? dialog.close() : showEnds()));

for (const entry of document.querySelectorAll("#leftovers .entry")) {
  fillWhenOpened(entry, () => leftoverList(data.tasks[entry.dataset.task].leftovers));
}
for (const entry of document.querySelectorAll("[data-timeline]")) {
  fillWhenOpened(entry, () => timelineChart(data.timelines[entry.dataset.timeline]));
}
