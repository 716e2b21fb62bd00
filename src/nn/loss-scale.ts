import { clamp, divideUp, sum } from "../core/math.ts";
import { Arena } from "../graph/arena.ts";
import type { Graph, Tensor } from "../graph/graph.ts";
import { ADAM_RATES } from "./optimizers.ts";

/** As in PyTorch's GradScaler. */
const GROWTH_INTERVAL = 2000;
const MAX_INITIAL_SCALE = 65536;
/** GradScaler starts too high and skips steps until it fits, which a client with twenty steps cannot afford. */
const INITIAL_SCALE_PER_SAMPLE = 256;

const VECTORS_PER_THREAD = 1024;

/** Multiplies the loss so that small gradients survive f16. It lives on the device, so a step still reads nothing back. */
export class LossScale {
  readonly arena = new Arena("loss scale");
  private readonly initialScale: number;

  constructor(batchSize: number) {
    this.arena.slice("scale", [1]);
    this.arena.slice("history", [4]);
    this.initialScale = Math.min(MAX_INITIAL_SCALE, INITIAL_SCALE_PER_SAMPLE * 2 ** Math.floor(Math.log2(batchSize)));
  }

  /** The arena's values for a fresh start, by one who has overflowed so many times before. */
  valuesAfter(overflows: number): Float32Array {
    return Float32Array.of(this.initialScale / 2 ** overflows, 0, 0, 0, 0);
  }

  scale(graph: Graph): Tensor {
    return graph.variable(this.arena, "scale", [1]);
  }

  /** Checks the gradients and adjusts the scale. Returns the rates that undo the scaling, or that skip the step. */
  recordDecision(gradients: Arena, requested: Tensor, skipped: Tensor): Tensor {
    const { graph } = requested;
    const [scale, history, rates] = [this.scale(graph), graph.variable(this.arena, "history", [4]), graph.tensor([4])];
    return graph.record({
      inputs: [requested, scale, history, skipped],
      outputs: [rates],
      lower(lowering) {
        const { teamSize, profile } = lowering.target;
        const pieces = lowering.arenaPieces(gradients);
        const threads = pieces.map(({ rows }) =>
          clamp(profile.busyThreads, divideUp(rows / 4, VECTORS_PER_THREAD), rows / 4),
        );
        const flags = lowering.scratch(sum(threads));
        pieces.forEach((piece, index) => {
          const params = { length: piece.rows, stride: 4 * threads[index], firstFlag: sum(threads.slice(0, index)) };
          lowering.launch({
            shader: "loss-scale/find-overflow.wgsl",
            bindings: { gradients: { piece, lanes: 4, bulk: true }, flags },
            size: () => ({ threads: threads[index], params }),
          });
        });
        const vector = (tensor: Tensor) => ({ piece: lowering.whole(tensor), lanes: 4 as const });
        lowering.launch({
          shader: "loss-scale/decide.wgsl",
          teams: true,
          workgroupSize: teamSize,
          commits: true,
          bindings: {
            flags,
            requested: vector(requested),
            scale: lowering.whole(scale),
            history: vector(history),
            skipped: lowering.whole(skipped),
            rates: vector(rates),
          },
          size: () => ({
            threads: teamSize,
            params: { flags: sum(threads), growthInterval: GROWTH_INTERVAL, ...ADAM_RATES },
          }),
        });
      },
    });
  }
}
