// One of two ranks. It prints the median milliseconds of an allreduce, as test/oracle/gloo.py does.

import * as dist from "shoal-webgpu";

const [who, sizes] = Deno.args;
await dist.initProcessGroup();

/** Open MPI's own calls, with nothing of Shoal's around them. */
function bareMpi() {
  const handle = { type: "pointer" };
  const { symbols: mpi } = Deno.dlopen("libmpi.so.40", {
    MPI_Allreduce: { parameters: ["pointer", "buffer", "i32", "pointer", "pointer", "pointer"], result: "i32" },
    MPI_Barrier: { parameters: ["pointer"], result: "i32" },
    ompi_mpi_comm_world: handle,
    ompi_mpi_float: handle,
    ompi_mpi_op_sum: handle,
  });
  const [world, float, sum, inPlace] = [
    mpi.ompi_mpi_comm_world,
    mpi.ompi_mpi_float,
    mpi.ompi_mpi_op_sum,
    Deno.UnsafePointer.create(1n),
  ];
  return {
    barrier: () => mpi.MPI_Barrier(world),
    allReduce: (values) => mpi.MPI_Allreduce(inPlace, values, values.length, float, sum, world),
  };
}

const { allReduce, barrier } = who === "mpi" ? bareMpi() : dist;
const medians = [];
for (const [length, repeats] of JSON.parse(sizes)) {
  const values = who === "allocated" ? dist.allocate(length) : new Float32Array(length);
  const times = [];
  for (let turn = 0; turn < 2 * repeats; turn++) {
    await barrier();
    const began = performance.now();
    await allReduce(values);
    times.push(performance.now() - began);
  }
  await allReduce(values.fill(dist.getRank() + 1));
  if (values.some((value) => value !== 3)) throw new Error(`The sum of ${length} values is wrong.`);
  medians.push(times.slice(repeats).sort((a, b) => a - b)[repeats >> 1]);
}
if (dist.getRank() === 0) console.log(JSON.stringify(medians));
await dist.destroyProcessGroup();
