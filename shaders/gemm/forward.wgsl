// Convolution: y[pixel, filter] = Σ over (ky, kx, channel) of x[pixel's patch, ky, kx, channel] · w[filter, ky, kx, channel].
//
// A = x: [batch, inHeight, inWidth, inChannels]                 m = output pixel
// B = w: [filters, kernelHeight, kernelWidth, inChannels]       k = (ky, kx, channel)
// C = y: [batch, outHeight, outWidth, outChannels]              n = filter

struct Slice {
  rows: i32,
  start: i32,
  end: i32,
}

fn sliceAt(index: i32) -> Slice {
  return Slice(p.batch * p.outHeight * p.outWidth, 0, p.kernelHeight * p.kernelWidth * p.inChannels);
}

fn rowPlace(s: Slice, m: i32) -> Place { return patchPlace(m); }
fn depthPlaceA(s: Slice, k: i32) -> Place { return tapPlace(k); }
fn readA(at: Place) -> {{A}} { return select({{A}}(0), loadA(at.x), inside(at, p.inHeight, p.inWidth)); }

fn columnPlace(s: Slice, n: i32) -> Place { return Place(n * s.end, 0, 0); }
fn depthPlaceB(s: Slice, k: i32) -> Place { return Place(k, 0, 0); }
fn readB(at: Place) -> {{B}} { return loadB(at.x); }

fn outputRow(s: Slice, m: i32) -> i32 { return m * p.outChannels; }
fn outputColumn(n: i32) -> i32 { return p.firstFilter + n; }

#include "gemm/core.wgsl"
