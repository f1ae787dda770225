// The plan's decision rule at the reader's own cost and margin. It repeats `verdict` of analysis/rules.py,
// and tests/report/test_browser.py holds the two together on every branch.
(() => {
  const form = document.getElementById("control");
  if (!form) return;
  const rule = JSON.parse(form.dataset.rule);
  const { cost, costDial, margin, marginDial, back } = form.elements;

  function verdict(arm, price, worth) {
    if (arm.guardrails.includes("harmful")) return "do not send";
    if (arm.low * worth > price) {
      if (!arm.guardrails.includes("not shown safe")) return "send";
      return rule.interim ? "continue" : "promising";
    }
    if (rule.interim && arm.high * worth >= price) return "continue";
    return arm.estimate * worth > price ? "promising" : "do not send";
  }

  const decimals = Math.min(Math.max(2, 1 - Math.floor(Math.log10(rule.reach))), 12);
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const money = (value) => (value < 0 ? "−" : "") + rule.currency + Math.abs(value).toLocaleString("en", digits);

  function update() {
    const usable = cost.validity.valid && margin.validity.valid && margin.value !== "";
    const worth = rule.value * (margin.value / 100);
    rule.arms.forEach((arm, at) => {
      // An empty cost leaves each arm its own.
      const price = cost.value === "" ? arm.cost : Number(cost.value);
      const [estimate, low, high] = [arm.estimate, arm.low, arm.high].map((gain) => money(gain * worth - price));
      const status = form.querySelectorAll("output.status")[at];
      status.value = status.dataset.is = usable ? verdict(arm, price, worth) : "out of range";
      form.querySelectorAll("output.net")[at].value = usable ? `${estimate} (${low} to ${high})` : "";
    });
  }

  function reset() {
    const first = rule.arms[0].cost;
    cost.value = rule.arms.every((arm) => arm.cost === first) ? first : "";
    costDial.value = first;
    margin.value = marginDial.value = Number((rule.margin * 100).toPrecision(12));
    update();
  }

  costDial.step = (10 ** Math.floor(Math.log10(rule.reach / 50))).toPrecision(1);
  costDial.max = rule.reach;
  cost.placeholder = "by arm";
  for (const [from, to] of [[cost, costDial], [costDial, cost], [margin, marginDial], [marginDial, margin]]) {
    from.addEventListener("input", () => {
      to.value = from.value;
      update();
    });
  }
  back.addEventListener("click", reset);
  form.addEventListener("submit", (event) => event.preventDefault());
  reset();
  form.hidden = false;
})();
