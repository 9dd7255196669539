// Words reach the page only through textContent and value, so none is ever read as markup.
const { words, titles, rows, cosines } = JSON.parse(document.getElementById("table").textContent);
const [query, note, results] = ["query", "note", "results"].map((id) => document.getElementById(id));
const fold = (text) => text.trim().normalize("NFC").toLowerCase().replaceAll("\u2019", "'");
const [folded, foldedTitles] = [words.map(fold), titles.map(fold)];
const named = (row) => (titles[row] ? `${words[row]} ${titles[row]}` : words[row]);

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function entry(row, cosine) {
  const item = element("li");
  item.append(element("button", { textContent: named(row), onclick: () => choose(row) }));
  if (cosine !== undefined) {
    const bar = element("div", { className: "bar" });
    bar.style.width = `${Math.max(0, cosine / 10)}%`;
    item.append(bar, element("span", { className: "number", textContent: (cosine / 1000).toFixed(3) }));
  }
  return item;
}

function show(row) {
  note.textContent = titles[row] ?? "";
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
  const matches = (other) => folded[other].startsWith(typed) || foldedTitles[other]?.includes(typed);
  const starting = [...folded.keys()].filter(matches).slice(0, 12);
  const offer = titles.length ? " These match it:" : " These start so:";
  note.textContent = typed && `“${query.value}” is not among them.${starting.length ? offer : ""}`;
  results.replaceChildren(...starting.map((other) => entry(other)));
}

query.oninput = search;
for (const label of document.querySelectorAll('#map [id^="word-"]')) {
  label.onclick = () => choose(Number(label.id.slice("word-".length)));
}
search();
