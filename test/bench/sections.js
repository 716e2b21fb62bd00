// Each section measures something, and returns its rows of the table.

const EVERYONE = ["chromium", "jax", "tfjs", "deno"];

const figure = (value) => String(Number(value.toPrecision(3)));
const verdict = (met, text) => `${met ? "met" : "MISSED"}: ${text}`;

async function measureEach(measure, who, job, settings) {
  const results = {};
  for (const name of who) results[name] = await measure(name, job, settings);
  return results;
}

function row(work, results, show, target = "") {
  const [chromium, jax, tfjs, deno] = EVERYONE.map((name) => (results[name] ? show(results[name]) : "–"));
  return [work, chromium, jax, tfjs, target, deno];
}

/** A step that gives another loss is other work, and its time means nothing. */
async function measureSteps(measure, who, settings) {
  const results = await measureEach(measure, who, "step", settings);
  for (const [name, { loss }] of Object.entries(results)) {
    const expected = results.chromium.loss;
    if (!(Math.abs(loss / expected - 1) < 1e-3))
      throw new Error(`The loss is ${loss} for ${name}, and ${expected} for Shoal.`);
  }
  return results;
}

export const SECTIONS = {
  async resnet8(measure) {
    const results = await measureSteps(measure, EVERYONE, { arch: "resnet8", batch: 32 });
    const lead = Math.min(results.jax.seconds, results.tfjs.seconds) / results.chromium.seconds;
    const target = verdict(lead >= 3, `${figure(lead)}× the faster peer, of 3×`);
    return [row("resnet8 step, batch 32, images/s", results, ({ seconds }) => figure(32 / seconds), target)];
  },
};
