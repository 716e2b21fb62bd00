// C[m, n] = Σₖ A[m, k] · B[k, n], where A and B are views of tensors and are never written out: an implicit GEMM.
//
// A direction (forward.wgsl, input-gradient.wgsl, weight-gradient.wgsl, dense.wgsl or strided.wgsl) places the elements:
//   A[m, k] = readA(rowPlace(m) + depthPlaceA(k))        B[k, n] = readB(depthPlaceB(k) + columnPlace(n))
// A schedule (register.wgsl, quad.wgsl or workgroup.wgsl) says which thread multiplies what.
// This file stands between them and moves 4×4 blocks. A matrix product is a 1×1 convolution of a 1×1 image.

#include "lib/thread.wgsl"
#include "lib/value.wgsl"
#include "lib/epilogue.wgsl"

struct Params {
  batch: i32,
  inHeight: i32,
  inWidth: i32,
  inChannels: i32,
  outHeight: i32,
  outWidth: i32,
  outChannels: i32,
  kernelHeight: i32,
  kernelWidth: i32,
  strideY: i32,
  strideX: i32,
  paddingY: i32,
  paddingX: i32,
  firstFilter: i32,  // weights too large for one binding are cut between filters
  filters: i32,
  columns: i32,
  slices: i32,       // independent products in this dispatch
  sliceDepth: i32,
  rowTiles: i32,
  columnTiles: i32,
#if strided
  heads: i32,
  aOffset: i32, aSample: i32, aHead: i32, aRow: i32,
  bOffset: i32, bSample: i32, bHead: i32, bRow: i32,
  cOffset: i32, cSample: i32, cHead: i32, cRow: i32,
#end
}

#input a
#input b
#output c

// An offset into a tensor, and the row and column of the image there, which tell pixels from padding.
// A pixel's place plus a filter tap's place is the place of the element under that tap.
alias Place = vec3i;
alias Places = array<Place, 4>;
const OUTSIDE = -0x10000000;

fn inside(at: Place, height: i32, width: i32) -> bool {
  return (u32(at.y) < u32(height)) & (u32(at.z) < u32(width));
}

// The top left corner of the patch that gives an output pixel.
fn patchPlace(outPixel: i32) -> Place {
  let column = divide(outPixel, p.outWidth);
  let row = divide(column.x, p.outHeight);
  let y = row.y * p.strideY - p.paddingY;
  let x = column.y * p.strideX - p.paddingX;
  return Place(((row.x * p.inHeight + y) * p.inWidth + x) * p.inChannels, y, x);
}

// The element of a patch that a filter's weight multiplies.
fn tapPlace(weight: i32) -> Place {
  let channel = divide(weight, p.inChannels);
  let tap = divide(channel.x, p.kernelWidth);
  return Place((tap.x * p.inWidth + tap.y) * p.inChannels + channel.y, tap.x, tap.y);
}

// block[i] is row i of a 4×4 block. WGSL takes it for a column, so the product A·B is written `b * a`.
// Operands and their products may be f16. Sums of blocks are always f32.
alias Block = mat4x4<{{precision}}>;
alias Sums = mat4x4f;

fn rowPlaces(s: Slice, m: i32) -> Places {
  return Places(rowPlace(s, m), rowPlace(s, m + 1), rowPlace(s, m + 2), rowPlace(s, m + 3));
}

fn columnPlaces(s: Slice, n: i32) -> Places {
  return Places(columnPlace(s, n), columnPlace(s, n + 1), columnPlace(s, n + 2), columnPlace(s, n + 3));
}

// Past the end of the depth, the operand that is an image reads padding and the other repeats its last element.
// The product is then zero, which it would not be with whatever lies beyond: that may be NaN.
fn pastEnd(s: Slice, k: i32) -> Place {
  return Place(0, select(0, OUTSIDE, k >= s.end), 0);
}

fn depthPlacesA(s: Slice, k: i32) -> Places {
  return Places(
#for q in 4
    depthPlaceA(s, min(k + {{q}}, s.end - 1)) + pastEnd(s, k + {{q}}),
#end
  );
}

fn depthPlacesB(s: Slice, k: i32) -> Places {
  return Places(
#for q in 4
    depthPlaceB(s, min(k + {{q}}, s.end - 1)) + pastEnd(s, k + {{q}}),
#end
  );
}

// Each operand is contiguous along one axis. With a multiple of four channels, a block is four loads along it.
fn gatherA(across: Places, along: Places) -> Block {
  return Block(
#for i in 4
#if aLanes == 4
    readA(across[{{i}}] + along[0]),
#else
#for j in 4
    readA(across[{{i}}] + along[{{j}}]),
#end
#end
#end
  );
}

fn gatherB(across: Places, along: Places) -> Block {
  return Block(
#for i in 4
#if bLanes == 4
    readB(across[{{i}}] + along[0]),
#else
#for j in 4
    readB(across[{{i}}] + along[{{j}}]),
#end
#end
#end
  );
}

fn blockA(rows: Places, depth: Places) -> Block {
#if aAlongDepth
  return gatherA(rows, depth);
#else
  return transpose(gatherA(depth, rows));
#end
}

fn blockB(depth: Places, columns: Places) -> Block {
#if bAlongDepth
  return transpose(gatherB(columns, depth));
#else
  return gatherB(depth, columns);
#end
}

fn storeValue(i: i32, channel: i32, sum: Value) {
  var value = sum;
#if accumulate
  value += loadC(i);
#end
  storeC(i, epilogue(value, channelTerms(channel), i));
}

// Stores C[m, n … n + 3], given outputRow(m).
fn storeFour(row: i32, n: i32, values: vec4f) {
#if lanes == 4
  if (n < p.columns) {
    storeValue(row + outputColumn(n), outputColumn(n), values);
  }
#else
  for (var j = 0; j < min(4, p.columns - n); j++) {
    storeValue(row + outputColumn(n + j), outputColumn(n + j), values[j]);
  }
#end
}

#include "gemm/{{schedule}}.wgsl"
