// The plan's decision rule at the reader's own cost and margin. It repeats `verdict` of analysis/rules.py,
// and tests/report/test_browser.py holds the two together on every branch.
(() => {
  const form = document.getElementById("control");
  if (!form) return;
  const rule = JSON.parse(form.dataset.rule);
  const { cost, costDial, margin, marginDial, advice, back } = form.elements;
  const [statuses, nets] = ["status", "net"].map((name) => form.querySelectorAll(`output.${name}`));
  const PREFERENCE = ["send", "continue", "promising", "do not send"];

  function verdict([estimate, low, high], guardrails) {
    if (guardrails.includes("harmful")) return "do not send";
    if (low > 0) {
      if (!guardrails.includes("not shown safe")) return "send";
      return rule.interim ? "continue" : "promising";
    }
    if (rule.interim && high >= 0) return "continue";
    return estimate > 0 ? "promising" : "do not send";
  }

  // A comma is a decimal point, except in "1,000", which could be either and so is refused.
  const read = (text) => (/^(\d+[.,]?\d*|[.,]\d+)$/.test(text) && !/^[1-9]\d{0,2},\d{3}$/.test(text) ? Number(text.replace(",", ".")) : NaN);
  const valueOf = (field) => read(field.value.trim());
  const decimals = Math.min(Math.max(2, 1 - Math.floor(Math.log10(rule.reach))), 12);
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const money = (value) => (value < 0 ? "−" : "") + rule.currency + Math.abs(value).toLocaleString("en", digits);

  function judged(choice, price, worth) {
    // An empty cost leaves each arm its own.
    const spent = price === null ? choice.spent : price * choice.share;
    const net = choice.gain.map((gain) => gain * worth - spent);
    const affordable = rule.budget === null || spent <= rule.budget * (1 + 1e-9);
    return { ...choice, net, affordable, verdict: verdict(net, choice.guardrails) };
  }

  function sentence(best) {
    if (best?.verdict === "send") return `send ${best.name}.`;
    if (best?.verdict === "promising") return `promising, but not proven: test ${best.name} again before sending it.`;
    return best?.verdict === "continue" ? "continue to the next look." : "send nothing.";
  }

  function update() {
    const [price, percent] = [cost.value.trim() ? valueOf(cost) : null, valueOf(margin)];
    if (Number.isNaN(price) || !(percent <= 100)) {
      for (const output of [...statuses, ...nets]) output.value = "";
      advice.value = "Enter a cost such as 0.30, with no thousands separator, and a share from 0 to 100.";
      return;
    }
    [costDial.value, marginDial.value] = [price ?? 0, percent];
    const choices = rule.choices.map((it) => judged(it, price, rule.value * (percent / 100)));
    const rank = (it) => PREFERENCE.indexOf(it.verdict);
    const [best] = choices.filter((it) => it.affordable).sort((a, b) => rank(a) - rank(b) || b.net[0] - a.net[0]);
    const asPlanned = price === (rule.cost ? Number(rule.cost) : null) && percent === Number(rule.margin);
    advice.value = `At these values: ${asPlanned ? document.getElementById("registered").textContent : sentence(best)}`;
    choices.forEach((it, at) => {
      const [estimate, low, high] = it.net.map(money);
      statuses[at].value = statuses[at].dataset.is = it.verdict === "send" && !(asPlanned ? it.chosen : it === best) ? "passes, but not chosen" : it.verdict;
      nets[at].value = `${estimate} (${low} to ${high})${it.affordable ? "" : ", over budget"}`;
    });
  }

  costDial.step = (10 ** Math.floor(Math.log10(rule.reach / 50))).toPrecision(1);
  costDial.max = rule.reach;
  for (const [field, dial] of [[cost, costDial], [margin, marginDial]]) {
    const set = (value) => {
      field.value = Number(value.toPrecision(12)).toLocaleString("en", { useGrouping: false, maximumFractionDigits: 12 });
      update();
    };
    field.addEventListener("input", update);
    dial.addEventListener("input", () => set(Number(dial.value)));
    field.addEventListener("keydown", (event) => {
      const sign = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!sign) return;
      event.preventDefault();
      set(Math.max((valueOf(field) || 0) + sign * (dial.step || 1), 0));
    });
  }
  back.addEventListener("click", () => {
    form.reset();
    update();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  // After Back the browser refills the fields, late and without an input event.
  addEventListener("pageshow", () => setTimeout(update));
  update();
  form.hidden = false;
})();
