import { expect, test } from "vitest";
import { HAS_MPI } from "../support/backends.js";
import { shoal, start } from "../support/cli.js";

test.each([1, 3])("the library's checks pass in a world of %i", async (size) => {
  const { code, stdout, stderr } = await shoal(`run -np ${size} test/collective/ranks/ddp.js`);
  expect([code, stderr, stdout]).toEqual([0, "", "passed\n".repeat(size)]);
});

test("a script that is started as one rank joins the others", async () => {
  const command = [process.execPath, "scripts/shoal.js", "run", "examples/ddp.ts"];
  const mpirun =
    "mpirun -np 2 --oversubscribe --allow-run-as-root --bind-to none -mca plm isolated -mca btl self,vader".split(" ");
  const { code, stdout } = await start([...(HAS_MPI ? mpirun : []), ...command]).finished;
  expect([code, stdout]).toEqual([0, expect.stringContaining(`step 30 on ${HAS_MPI ? 2 : 1} ranks`)]);
});

test("the example learns", async () => {
  const { code, stdout } = await shoal("run -np 2 --backend tcp examples/ddp.ts");
  expect([code, Number(/step 30 on 2 ranks: loss (\S+)/.exec(stdout)[1]) < 0.9]).toEqual([0, true]);
});
