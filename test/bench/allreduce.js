import { shoal, start } from "../support/cli.js";

const SIZES = [
  [1e4, 1000],
  [1e5, 300],
  [1e6, 100],
  [1.1e7, 20],
];
const TURNS = 3;

const figure = (value) => String(Number(value.toPrecision(3)));

async function mediansOf(who) {
  console.error(`allreduce: ${who}`);
  const sizes = JSON.stringify(SIZES);
  const { code, stdout, stderr } = await (who === "gloo"
    ? start([process.env.PYTHON ?? "python3", "test/oracle/gloo.py", sizes]).finished
    : shoal(`run -np 2 --backend ${who === "mpi" ? "mpi" : "shm"} test/bench/jobs/allreduce.js ${who}`, [sizes]));
  if (code === 0) return JSON.parse(stdout);
  if (who !== "gloo") throw new Error(stderr);
  console.error("Gloo was not measured. Set PYTHON to a Python that has PyTorch.");
  return SIZES.map(() => Number.NaN);
}

/** A table of its own. The contenders take turns, and each figure is the median of its turns. */
export async function allReduceTable() {
  const turns = { allocated: [], plain: [], gloo: [], mpi: [] };
  for (let turn = 0; turn < TURNS; turn++) for (const who of Object.keys(turns)) turns[who].push(await mediansOf(who));
  const rows = SIZES.map(([length], size) => {
    const [allocated, plain, gloo, mpi] = Object.values(turns).map(
      (all) => all.map((medians) => medians[size]).sort((a, b) => a - b)[TURNS >> 1],
    );
    const verdict = (ms) => {
      const met = gloo / ms >= 3 && (length < 1e6 || ms <= mpi);
      return `${figure(ms)} (${Number.isNaN(gloo) ? "no verdict" : met ? "met" : "MISSED"}: ${figure(gloo / ms)}× Gloo, ${figure(mpi / ms)}× MPI)`;
    };
    return [length.toLocaleString("en-US"), verdict(allocated), verdict(plain), figure(gloo), figure(mpi)];
  });
  return [
    ["Allreduce of f32, ms", "Shoal, from allocate()", "Shoal, any array", "Gloo", "Open MPI"],
    new Array(5).fill("---"),
    ...rows,
  ];
}
