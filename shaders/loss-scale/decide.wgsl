// Dynamic loss scaling (Micikevicius et al., "Mixed Precision Training", 2018). A step that overflowed is skipped and
// halves the scale, and a long run of good steps doubles it.
// history: good steps since the scale changed, 1 − β₁ᵗ, 1 − β₂ᵗ    rates: as the optimizers take them

#include "lib/thread.wgsl"
#include "lib/value.wgsl"
#include "lib/team.wgsl"

struct Params {
  flags: i32,
  growthInterval: f32,
  meanRate: f32,
  squareRate: f32,
}

#input flags
#input requested
#output scale
#output history
#output skipped
#output rates

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(thread: Thread) {
  var own = 0.0;
  for (var i = i32(thread.local); i < p.flags; i += TEAM_SIZE) {
    own += loadFlags(i);
  }
  let overflowed = teamSum(own, thread) > 0;
  if (thread.local > 0) { return; }

  let scale = loadScale(0);
  let history = loadHistory(0);
  if (overflowed) {
    storeScale(0, scale / 2);
    storeHistory(0, vec4f(0, history.yzw));
    storeSkipped(0, loadSkipped(0) + 1);
    storeRates(0, vec4f(0));
    return;
  }
  // Adam's bias corrections count only the steps that were taken, which the host does not know.
  let corrections = history.yz + vec2f(p.meanRate, p.squareRate) * (1 - history.yz);
  let grows = history.x + 1 >= p.growthInterval;
  storeScale(0, select(scale, 2 * scale, grows));
  storeHistory(0, vec4f(select(history.x + 1, 0, grows), corrections, 0));
  storeRates(0, vec4f(loadRequested(0).x, corrections, 1 / scale));
}
