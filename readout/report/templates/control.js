// The plan's decision rule at the reader's own cost and margin. It repeats `verdict` and `merit` of analysis/rules.py
// and the choice in analysis/decision.py, and tests/report/test_browser.py holds them together on every branch.
(() => {
  const form = document.getElementById("control");
  if (!form) return;
  const rule = JSON.parse(form.dataset.rule);
  const { cost, costDial, margin, marginDial, advice, back } = form.elements;
  const [statuses, nets] = ["status", "net"].map((name) => form.querySelectorAll(`output.${name}`));
  const PREFERENCE = ["send", "continue", "promising", "withheld", "do not send"];

  function verdict(net, guardrails) {
    if (guardrails.includes("harmful")) return "do not send";
    if (!net) return rule.interim ? "continue" : "withheld";
    const [estimate, low, high] = net;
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
    const spent = price === null ? choice.spent : price * choice.treated;
    const net = choice.gain?.map((gain) => gain * worth - spent);
    const affordable = choice.budget === null || spent <= choice.budget * (1 + 1e-9);
    const [merit, heldOutNet] = [net ? net[0] * choice.share : 0, choice.held_out * worth - spent];
    return { ...choice, net, merit, heldOutNet, affordable, verdict: verdict(net, choice.guardrails) };
  }

  // The best choice, and any that pass and can be taken together with it.
  function chosenOf(choices) {
    const rank = (it) => PREFERENCE.indexOf(it.verdict);
    const toBeat = Math.max(0, ...choices.filter((it) => it.winner).map((it) => it.heldOutNet));
    const [best, ...others] = choices
      .filter((it) => (!it.overruled || it.heldOutNet > toBeat) && (it.affordable || it.verdict !== "send"))
      .sort((a, b) => rank(a) - rank(b) || b.winner - a.winner || b.merit - a.merit);
    const chosen = best ? [best] : [];
    for (const it of others) {
      if (it.verdict === "send" && chosen.every((other) => other.combines.includes(choices.indexOf(it)))) chosen.push(it);
    }
    return chosen;
  }

  function sentence(chosen) {
    const names = chosen.map((it) => it.name).join(" and ");
    const sentences = {
      send: `send ${names}.`,
      continue: "continue to the next look.",
      promising: `promising, but not proven: test ${names} again before sending it.`,
      withheld: "withheld, as the estimate that would decide cannot be relied on.",
    };
    return sentences[chosen[0]?.verdict] ?? "send nothing.";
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
    const chosen = chosenOf(choices);
    const asPlanned = price === (rule.cost ? Number(rule.cost) : null) && percent === Number(rule.margin);
    advice.value = `At these values: ${asPlanned ? document.getElementById("registered").textContent : sentence(chosen)}`;
    choices.slice(0, statuses.length).forEach((it, at) => {
      const [estimate, low, high] = it.net.map(money);
      const standing = it.verdict === "send" && !chosen.includes(it) ? "passes, but not chosen" : it.verdict;
      statuses[at].value = statuses[at].dataset.is = asPlanned ? it.recorded : standing;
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
