// Stored text reaches the page only as text nodes.
const $ = (id) => document.getElementById(id);
const { parts, replies, turns } = JSON.parse($("data").textContent);
const ROWS = 8, COLUMNS = 16;
const bests = replies.map((reply) => reply.scores[0]?.[1] ?? 0).sort((a, b) => a - b);
const hottest = Math.max(bests[Math.floor(bests.length * 0.95)] ?? 1, 0.01);
const heat = (score) => Math.min(Math.max(score / hottest, 0), 1) ** 1.5;
const colour = (score) => `rgba(29, 78, 216, ${heat(score)})`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function turnLink(position) {
  const page = $(`turn-${position}`) ? "" : $("data").dataset.page + position;
  return element("a", { href: `${page}#turn-${position}`, title: turns[position] }, position);
}

function scoreCell([, score, selected], digits) {
  const cell = element("td", { className: selected ? "score used" : "score" }, score.toFixed(digits));
  cell.style.background = colour(score);
  if (heat(score) > 0.6) cell.style.color = "white";
  return cell;
}

const head = (...cells) => element("tr", {}, ...cells.map((cell) => element("th", {}, cell)));
const words = (text) => element("td", { className: "words", title: text, dir: "auto" }, text);

function drawCandidates(reply) {
  const rows = reply.scores.filter((each) => each.length > 2).map((each) => {
    const [position, , selected, why, values] = each;
    return element("tr", { className: selected ? "" : "quiet" },
      element("td", {}, turnLink(position)), words(turns[position]), element("td", {}, why),
      scoreCell(each, 2),
      ...values.map((value) => element("td", { className: "part" }, value ? value.toFixed(2) : "·")));
  });
  const header = head("turn", "text", "why", "score", ...parts);
  $("candidates").replaceChildren(...(rows.length ? [header, ...rows] : []));
}

function drawHeatmap(index) {
  const start = Math.max(0, Math.min(index - ROWS + 3, replies.length - ROWS));
  const shown = replies.slice(start, start + ROWS);
  // The chosen reply's turns first, then the turns that scored best for any row.
  const ranked = shown.flatMap((reply) => reply.scores).sort((a, b) => b[1] - a[1]);
  const wanted = [...replies[index].scores.filter((each) => each[2]), ...ranked];
  const columns = [...new Set(wanted.map((each) => each[0]))].slice(0, COLUMNS).sort((a, b) => a - b);
  const rows = shown.map((reply) => {
    const byTurn = new Map(reply.scores.map((each) => [each[0], each]));
    const cells = columns.map((position) => byTurn.has(position)
      ? scoreCell(byTurn.get(position), 1)
      : element("td", { className: "score quiet" }, position < reply.asked ? "·" : ""));
    const link = element("a", { href: `#reply-${reply.id}` }, reply.asked);
    const row = { className: reply === replies[index] ? "current" : "", onclick: () => link.click() };
    return element("tr", row, element("td", {}, link), words(reply.message), ...cells, words(reply.text));
  });
  $("heatmap").replaceChildren(head("turn", "message", ...columns.map(turnLink), "reply"), ...rows);
}

function drawOverview() {
  const canvas = $("overview"), context = canvas.getContext("2d");
  canvas.width = 1600;
  canvas.height = 400;
  const width = canvas.width / replies.at(-1).position, height = canvas.height / replies.length;
  replies.forEach((reply, row) => {
    for (const [position, score, selected] of reply.scores) {
      const least = selected === "relevant" ? 3 : 1;
      context.fillStyle = colour(score);
      context.fillRect((position - 1) * width, row * height, Math.max(width, least), Math.max(height, least));
    }
  });
  canvas.onclick = (event) => {
    const row = Math.floor((event.offsetY / canvas.clientHeight) * replies.length);
    location.hash = `reply-${replies[Math.min(row, replies.length - 1)].id}`;
  };
}

function explain(index) {
  const reply = replies[index];
  $("title").textContent = `Why reply ${reply.id} (turn ${reply.position})`;
  $("exchange").replaceChildren(element("bdi", {}, reply.message), " → ", element("b", { dir: "auto" }, reply.text));
  $("about").textContent = reply.about;
  $("prompt").textContent = reply.prompt ?? "Erased, since it held a turn that was erased.";
  drawCandidates(reply);
  drawHeatmap(index);
  for (const each of document.querySelectorAll("article.current, article.used")) {
    each.classList.remove("current", "used");
  }
  $(`turn-${reply.position}`).classList.add("current");
  for (const [position, , selected] of reply.scores) {
    if (selected) $(`turn-${position}`)?.classList.add("used");
  }
}

function follow() {
  const index = replies.findIndex((reply) => location.hash === `#reply-${reply.id}`);
  if (index >= 0) {
    explain(index);
    $(`turn-${replies[index].position}`).scrollIntoView({ block: "nearest" });
    $("panel").scrollTop = 0;
  }
  return index >= 0;
}

if (replies.length) {
  drawOverview();
  addEventListener("hashchange", follow);
  if (!follow()) explain(replies.length - 1);
}
