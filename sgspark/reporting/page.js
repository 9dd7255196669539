// Words reach the page only through textContent and value, so none is ever read as markup.
const { words, rows, cosines } = JSON.parse(document.getElementById("table").textContent);
const [query, note, results] = ["query", "note", "results"].map((id) => document.getElementById(id));
const fold = (text) => text.trim().normalize("NFC").toLowerCase().replaceAll("\u2019", "'");
const folded = words.map(fold);

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function entry(row, cosine) {
  const item = element("li");
  item.append(element("button", { textContent: words[row], onclick: () => choose(row) }));
  if (cosine !== undefined) {
    const bar = element("div", { className: "bar" });
    bar.style.width = `${Math.max(0, cosine / 10)}%`;
    item.append(bar, element("span", { className: "number", textContent: (cosine / 1000).toFixed(3) }));
  }
  return item;
}

function show(row) {
  note.textContent = "";
  results.replaceChildren(...rows[row].flatMap((other, i) => (other < 0 ? [] : [entry(other, cosines[row][i])])));
}

function choose(row) {
  query.value = words[row];
  show(row);
}

function search() {
  const typed = fold(query.value);
  const row = words.includes(query.value) ? words.indexOf(query.value) : folded.indexOf(typed);
  if (row >= 0) return show(row);
  const starting = [...folded.keys()].filter((other) => folded[other].startsWith(typed)).slice(0, 12);
  note.textContent = typed && `“${query.value}” is not among them.${starting.length ? " These start so:" : ""}`;
  results.replaceChildren(...starting.map((other) => entry(other)));
}

query.oninput = search;
for (const label of document.querySelectorAll('#map [id^="word-"]')) {
  label.onclick = () => choose(Number(label.id.slice("word-".length)));
}
search();
