// The picture of where the main thread's time went.

const OUTSIDE_STEADY = ["set-up", "not sampled"], LEAST_NAMED_PART = 0.001;

// The style sheet gives each part of the time, and each cause, its colour.
function toned(tag, tone, attributes = {}, ...children) {
  return html(tag, { "data-tone": tone, ...attributes }, children);
}

function splitBar(title, parts) {
  const whole = sum(parts.map(([, ns]) => ns));
  return html("figure", { class: "split" },
    html("figcaption", {}, html("b", {}, title), ` ${duration(whole)}`),
    html("div", { class: "stack" }, parts.map(([name, ns]) => toned("span", name, { style: `flex:${ns / whole}` }))),
    html("ul", {}, parts.filter(([, ns]) => ns >= LEAST_NAMED_PART * whole).map(([name, ns]) => toned("li", name, { class: "key" },
      term(name), " ", html("b", {}, duration(ns)), ` ${percent(ns / whole)}`))));
}

// Set-up can be most of a short run, so the steady work gets a bar of its own.
function timeSplit() {
  const steady = data.split.filter(([name]) => !OUTSIDE_STEADY.includes(name));
  const [setUp, unsampled] = OUTSIDE_STEADY.map((wanted) => data.split.filter(([name]) => name === wanted));
  const whole = steady.length ? [["steady work", sum(steady.map(([, ns]) => ns))]] : [];
  return data.split.length && html("div", { class: "splits" },
    splitBar("The run", [...setUp, ...whole, ...unsampled]),
    steady.some(([name]) => name !== "steady work") && splitBar("Its steady work", steady));
}
