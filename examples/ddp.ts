// Ranks learn together which of four numbers is the largest:  npm run -s shoal -- run -np 2 examples/ddp.ts

import {
  allReduce,
  DistributedDataParallel,
  destroyProcessGroup,
  getRank,
  getWorldSize,
  initProcessGroup,
  Linear,
} from "shoal-webgpu";

await initProcessGroup();
const model = await DistributedDataParallel.wrap(new Linear(4, 4), { lr: 0.5 });

for (let step = 1; step <= 30; step++) {
  const rows = Array.from({ length: 32 }, () => Array.from({ length: 4 }, () => Math.random() - 0.5));
  const labels = rows.map((row) => row.indexOf(Math.max(...row)));
  const loss = Float32Array.of(await model.backward({ shape: [32, 4], data: rows.flat() }, labels));
  await model.step();

  await allReduce(loss, { op: "average" });
  if (getRank() === 0 && step % 10 === 0)
    console.log(`step ${step} on ${getWorldSize()} ranks: loss ${loss[0].toFixed(3)}`);
}

model.destroy();
await destroyProcessGroup();
