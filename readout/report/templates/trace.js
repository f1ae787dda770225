// A click on a number shows its file, field, estimand and commitment.
(() => {
  const index = document.getElementById("index");
  if (!index) return;
  const tracer = document.getElementById("tracer");
  const files = JSON.parse(index.dataset.files);
  const figures = [...index.querySelectorAll("p")].map((row) => [...row.children].map((cell) => cell.textContent));
  const element = (name, textContent) => Object.assign(document.createElement(name), { textContent });

  function facts(number) {
    const [file, ...rest] = number.title.split("#");
    if (!rest.length) return { Number: number.textContent, Source: "A count of items that the record lists." };
    const [id, , estimand, commitment] = figures.find((it) => number.title.startsWith(`${it[1]}/`)) ?? [];
    const check = commitment ?? files[file];
    return { Number: number.textContent, Id: id, File: file, Field: rest.join("#"), Estimand: estimand, "Checked by": check };
  }

  document.body.classList.add("traceable");
  document.addEventListener("click", ({ target }) => {
    const number = target.closest("summary") ? null : target.closest(".n");
    if (tracer.contains(target) && !target.closest("button")) return;
    tracer.hidden = !number;
    if (!number) return;
    const known = Object.entries(facts(number)).filter(([, value]) => value);
    tracer.querySelector("dl").replaceChildren(...known.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") tracer.hidden = true;
  });
})();
