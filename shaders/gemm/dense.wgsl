// A stack of plain matrix products, with no image to address. Either operand may be stored transposed.
//
// A: [slices, batch, depth] or [slices, depth, batch]
// B: [slices, columns, depth] or [slices, depth, columns]
// C: [slices, batch, columns]

struct Slice {
  rows: i32,
  start: i32,
  end: i32,
  index: i32,
}

fn sliceAt(index: i32) -> Slice { return Slice(p.batch, 0, p.sliceDepth, index); }

#if aAlongDepth
fn rowPlace(s: Slice, m: i32) -> Place { return Place((s.index * s.rows + m) * s.end, 0, 0); }
fn depthPlaceA(s: Slice, k: i32) -> Place { return Place(k, 0, 0); }
#else
fn rowPlace(s: Slice, m: i32) -> Place { return Place(s.index * s.rows * s.end + m, 0, 0); }
fn depthPlaceA(s: Slice, k: i32) -> Place { return Place(k * s.rows, 0, 0); }
#end
#if wholeSteps
fn readA(at: Place) -> {{A}} { return loadA(at.x); }
#else
fn readA(at: Place) -> {{A}} { return select({{A}}(0), loadA(at.x), at.y == 0); }
#end

#if bAlongDepth
fn columnPlace(s: Slice, n: i32) -> Place { return Place((s.index * p.columns + n) * s.end, 0, 0); }
fn depthPlaceB(s: Slice, k: i32) -> Place { return Place(k, 0, 0); }
#else
fn columnPlace(s: Slice, n: i32) -> Place { return Place(s.index * p.columns * s.end + n, 0, 0); }
fn depthPlaceB(s: Slice, k: i32) -> Place { return Place(k * p.columns, 0, 0); }
#end
fn readB(at: Place) -> {{B}} { return loadB(at.x); }

fn outputRow(s: Slice, m: i32) -> i32 { return (s.index * s.rows + m) * p.columns; }
fn outputColumn(n: i32) -> i32 { return n; }

#include "gemm/core.wgsl"
