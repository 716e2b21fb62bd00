import { clamp, divideUp, roundUp } from "../../core/math.ts";
import type { Epilogue, Tensor } from "../graph.ts";
import { type Lanes, type Lowering, lanesFor } from "../lowering.ts";
import { liveRows, type Piece } from "../storage.ts";
import { lowerEpilogue } from "./epilogue.ts";
import {
  chooseSlices,
  chooseTiling,
  type GemmShape,
  MIN_SLICE_DEPTH,
  type Tiling,
  threadsFor,
  tileSize,
} from "./gemm-tiles.ts";
import { launchReduce } from "./reduce.ts";

/** A convolution's sizes, under the names that shaders/gemm/core.wgsl gives them. */
export type Geometry = Record<
  | `${"in" | "out"}${"Height" | "Width" | "Channels"}`
  | `kernel${"Height" | "Width"}`
  | `${"stride" | "padding"}${"Y" | "X"}`,
  number
>;

export function weightsPerFilter(geometry: Geometry): number {
  return geometry.kernelHeight * geometry.kernelWidth * geometry.inChannels;
}

export function flopsPerSample(geometry: Geometry): number {
  return 2 * geometry.outHeight * geometry.outWidth * geometry.outChannels * weightsPerFilter(geometry);
}

/** Which of the operands' axes is contiguous in memory. */
const DIRECTIONS = {
  forward: { aAlongDepth: true, bAlongDepth: true },
  "input-gradient": { aAlongDepth: true, bAlongDepth: false },
  "weight-gradient": { aAlongDepth: false, bAlongDepth: false },
};

/** One dispatch: a piece of the batch against a piece of the weights. */
interface Gemm {
  direction: keyof typeof DIRECTIONS;
  geometry: Geometry;
  tiling: Tiling;
  a: Piece;
  b: Piece;
  c: Piece;
  lanes: { a: Lanes; b: Lanes; c: Lanes };
  weights: Piece;
  accumulate?: boolean;
  epilogue?: ReturnType<typeof lowerEpilogue>;
  shape(samples: number): GemmShape & { slices: number };
}

function launchGemm(lowering: Lowering, gemm: Gemm): void {
  const { direction, geometry, tiling, lanes, weights, accumulate = false, epilogue } = gemm;
  const tile = tileSize(tiling);
  const loadsFor = (extent: number): number => divideUp((extent / 4) * tiling.depthBlocks, tile.threads);
  const { inHeight, inWidth, inChannels, outChannels, kernelHeight, kernelWidth, strideY } = geometry;
  lowering.launch({
    shader: `gemm/${direction}.wgsl`,
    detail: `${inHeight}×${inWidth} ${inChannels}→${outChannels} k${kernelHeight}×${kernelWidth} s${strideY}`,
    lanes: lanes.c,
    workgroupSize: tile.threads > 1 ? tile.threads : undefined,
    defines: {
      ...DIRECTIONS[direction],
      ...tiling,
      ...epilogue?.defines,
      accumulate,
      aLanes: lanes.a,
      bLanes: lanes.b,
      A: lanes.a === 4 ? "vec4f" : "f32",
      B: lanes.b === 4 ? "vec4f" : "f32",
      aLoads: loadsFor(tile.rows),
      bLoads: loadsFor(tile.columns),
    },
    bindings: {
      ...epilogue?.bindings,
      a: { piece: gemm.a, lanes: lanes.a, bulk: true },
      b: { piece: gemm.b, lanes: lanes.b, bulk: true },
      c: gemm.c,
    },
    size(batch) {
      const samples = liveRows(gemm.a, batch);
      const shape = gemm.shape(samples);
      return {
        threads: threadsFor(shape, tiling) * shape.slices,
        flops: (flopsPerSample(geometry) * samples * weights.rows) / outChannels,
        params: {
          ...geometry,
          batch: samples,
          firstFilter: weights.firstRow,
          filters: weights.rows,
          columns: shape.columns,
          slices: shape.slices,
          sliceDepth: shape.depth,
          rowTiles: divideUp(shape.rows, tile.rows),
          columnTiles: divideUp(shape.columns, tile.columns),
        },
      };
    },
  });
}

/** Whether a piece's filters can be addressed four at a time among the output channels. */
function filterLanes(geometry: Geometry, weights: Piece): Lanes {
  return lanesFor(geometry.outChannels, weights.firstRow, weights.rows);
}

export function lowerForward(
  lowering: Lowering,
  geometry: Geometry,
  { x, w, y, epilogue }: { x: Tensor; w: Tensor; y: Tensor; epilogue: Epilogue },
): void {
  const depth = weightsPerFilter(geometry);
  lowering.pieces(x).forEach((a, index) => {
    for (const weights of lowering.pieces(w)) {
      const shape: Gemm["shape"] = (samples) => {
        return { rows: samples * geometry.outHeight * geometry.outWidth, columns: weights.rows, depth, slices: 1 };
      };
      launchGemm(lowering, {
        direction: "forward",
        geometry,
        tiling: chooseTiling(lowering.profile, shape(a.rows), 1),
        a,
        b: weights,
        c: lowering.pieces(y)[index],
        lanes: { a: lanesFor(geometry.inChannels), b: lanesFor(depth), c: filterLanes(geometry, weights) },
        weights,
        epilogue: lowerEpilogue(lowering, epilogue, index),
        shape,
      });
    }
  });
}

export function lowerInputGradient(
  lowering: Lowering,
  geometry: Geometry,
  { dy, w, dx, epilogue }: { dy: Tensor; w: Tensor; dx: Tensor; epilogue: Epilogue },
): void {
  const { inHeight, inWidth, inChannels, kernelHeight, kernelWidth, strideY, strideX } = geometry;
  const slices = strideY * strideX;
  const pixelsPerSlice = divideUp(inHeight, strideY) * divideUp(inWidth, strideX);
  lowering.pieces(dy).forEach((a, index) => {
    lowering.pieces(w).forEach((weights, part, parts) => {
      const depth = (weights.rows * kernelHeight * kernelWidth) / slices;
      const shape: Gemm["shape"] = (samples) => ({
        rows: samples * pixelsPerSlice,
        columns: inChannels,
        depth,
        slices,
      });
      launchGemm(lowering, {
        direction: "input-gradient",
        geometry,
        tiling: chooseTiling(lowering.profile, shape(a.rows), slices),
        a,
        b: weights,
        c: lowering.pieces(dx)[index],
        lanes: { a: filterLanes(geometry, weights), b: lanesFor(inChannels), c: lanesFor(inChannels) },
        weights,
        accumulate: part > 0,
        epilogue: lowerEpilogue(lowering, part === parts.length - 1 ? epilogue : {}, index),
        shape,
      });
    });
  });
}

export function lowerWeightGradient(
  lowering: Lowering,
  geometry: Geometry,
  { dy, x, dw }: { dy: Tensor; x: Tensor; dw: Tensor },
): void {
  const { profile } = lowering;
  const pixels = geometry.outHeight * geometry.outWidth;
  const columns = weightsPerFilter(geometry);
  lowering.pieces(dy).forEach((a, index) => {
    for (const weights of lowering.pieces(dw)) {
      const length = weights.rows * columns;
      const full = { rows: weights.rows, columns, depth: a.rows * pixels };
      const slicesThatFit = Math.floor(lowering.limitBytes / (4 * length));
      const tiling = chooseTiling(profile, full, clamp(divideUp(full.depth, MIN_SLICE_DEPTH), 1, slicesThatFit));
      const mostSlices = Math.min(chooseSlices(profile, full, tiling), slicesThatFit);
      const shape: Gemm["shape"] = (samples) => {
        const depth = roundUp(Math.max(MIN_SLICE_DEPTH, divideUp(samples * pixels, mostSlices)), 16);
        return { ...full, depth, slices: divideUp(samples * pixels, depth) };
      };
      const partials = mostSlices > 1 ? lowering.scratch(mostSlices * length) : undefined;
      launchGemm(lowering, {
        direction: "weight-gradient",
        geometry,
        tiling,
        a,
        b: lowering.pieces(x)[index],
        c: partials ?? weights,
        lanes: { a: filterLanes(geometry, weights), b: lanesFor(geometry.inChannels), c: lanesFor(columns) },
        weights,
        accumulate: !partials && index > 0,
        shape,
      });
      if (!partials) continue;
      launchReduce(lowering, {
        x: partials,
        y: weights,
        inner: length,
        accumulate: index > 0,
        size: (batch) => ({ outer: 1, length: shape(liveRows(a, batch)).slices }),
      });
    }
  });
}
