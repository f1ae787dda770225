// A click on a number, or Enter, shows its file, field, estimand and commitment.
(() => {
  const index = document.getElementById("index");
  if (!index) return;
  const tracer = document.getElementById("tracer");
  const rows = [...index.querySelectorAll("p")].map((row) => [...row.children].map((cell) => cell.textContent));
  const element = (name, textContent) => Object.assign(document.createElement(name), { textContent });
  const numbersIn = (part) => [...part.querySelectorAll(".n")].filter((it) => !it.closest("summary"));

  function facts(source) {
    if (source === "counted") return { Source: "A count of items that the record lists." };
    if (source.startsWith("derived: ")) return { "Worked out as": source.slice("derived: ".length) };
    const [file, ...field] = source.split("#");
    const holders = rows.filter((it) => source.startsWith(`${it[1]}/`)).sort((a, b) => b[1].length - a[1].length);
    const [id, , , estimand, commitment] = holders[0] ?? [];
    return { Id: id, File: file, Field: field.join("#"), Estimand: estimand, "Checked by": commitment };
  }

  function trace(number) {
    tracer.hidden = !number;
    if (!number) return;
    const known = Object.entries({ Number: number.textContent, ...facts(number.getAttribute("title")) }).filter(([, value]) => value);
    tracer.querySelector("dl").replaceChildren(...known.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  }

  // A tab stop for each of hundreds of numbers would be a trap, so a section has one and the arrows do the rest.
  for (const part of document.querySelectorAll("header, section")) {
    const numbers = numbersIn(part);
    const first = numbers.find((it) => !it.closest("details:not([open]), [hidden]")) ?? numbers[0];
    for (const number of numbers) Object.assign(number, { role: "button", tabIndex: number === first ? 0 : -1 });
  }
  document.addEventListener("click", ({ target }) => {
    if (!tracer.contains(target) || target.closest("button")) trace(target.closest(".n[role]"));
  });
  document.addEventListener("keydown", (event) => {
    const [number, step] = [event.target.closest(".n[role]"), { ArrowRight: 1, ArrowLeft: -1 }[event.key]];
    if (event.key === "Escape") trace(null);
    if (!number || event.altKey || event.metaKey || !(step || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    const numbers = numbersIn(document);
    const next = numbers[numbers.indexOf(number) + (step ?? 0)] ?? number;
    for (let fold = next; (fold = fold.parentElement.closest("details")); ) fold.open = true;
    next.focus();
    if (!step || !tracer.hidden) trace(next);
  });
})();
