import { expectMatch } from "./oracle.js";

/** Runs the cases with one variant wherever it applies, and returns how many of their products it computed. */
export async function checkVariant(call, variant, cases, more = {}) {
  const kernels = variant.includes("workgroup") ? "workgroup" : "register";
  let uses = 0;
  for (const testCase of cases) {
    const { digests, variants } = await call("runOp", testCase, { kernels, variant, ...more });
    expectMatch(digests, testCase.expected);
    uses += variants.filter((name) => name === variant).length;
  }
  return uses;
}
