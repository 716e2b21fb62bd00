import { expect, test } from "vitest";
import { shoal } from "../support/cli.js";

test.each([1, 3])("the library's checks pass in a world of %i", async (size) => {
  const { code, stdout, stderr } = await shoal(`run -np ${size} test/collective/ranks/ddp.js`);
  expect([code, stderr, stdout]).toEqual([0, "", "passed\n".repeat(size)]);
});

test("the example learns", async () => {
  const { code, stdout } = await shoal("run -np 2 --backend tcp examples/ddp.ts");
  expect([code, Number(/step 30 on 2 ranks: loss (\S+)/.exec(stdout)[1]) < 0.9]).toEqual([0, true]);
});
